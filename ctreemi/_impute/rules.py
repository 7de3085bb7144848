"""Which columns follow from others, and what that does to the steps of a sweep."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from ctreemi._base.checks import listing
from ctreemi._data.formula import quoted
from ctreemi._impute.derived import Formula
from ctreemi._impute.fields import Event, Field, names_of
from ctreemi._impute.totals import Total


class Rules(NamedTuple):
    """Columns are given by their place among the fields."""

    totals: Sequence[Total] = ()
    formulas: Mapping[int, Formula] = {}

    def sources(self) -> dict[int, list[int]]:
        """Each computed column, with those that it reads."""
        summed = {total.target: total.parts for total in self.totals if total.target is not None}
        return summed | {i: list(one.sources.values()) for i, one in self.formulas.items()}

    def roots(self) -> dict[int, set[int]]:
        """Each computed column, after any that it reads, with the drawn columns behind it."""
        sources = self.sources()
        roots: dict[int, set[int]] = {}
        for i in TopologicalSorter(sources).static_order() if sources else ():
            if i in sources:
                roots[i] = set().union(*(roots.get(j, {j}) for j in sources[i]))
        return roots

    def touching(self, incomplete: Collection[int]) -> "Rules":
        """Those with a column among these. The others leave nothing to do."""
        holed = set(incomplete)
        return Rules(
            [total for total in self.totals if holed & {total.target, *total.parts}],
            {i: one for i, one in self.formulas.items() if holed & {i, *one.sources.values()}},
        )

    def texts(self, fields: Sequence[Field]) -> dict[Hashable, str]:
        """Each computed column's formula."""
        texts = {t.target: _sum_text(t, fields) for t in self.totals if t.target is not None}
        texts |= {i: formula.text for i, formula in self.formulas.items()}
        return {fields[i].variable.name: text for i, text in texts.items()}

    def events(self, fields: Sequence[Field]) -> Iterator[Event]:
        for total in self.totals:
            text = _sum_text(total, fields)
            if total.target is None:
                name = fields[total.parts[0]].variable.name
                yield Event(name, "total", f"The imputations keep {text} at 0.")
                continue
            detail = f"It is {text}{'' if total.decimals is None else ', rounded'}."
            if not total.informs:
                detail += " Where parts are missing it was scored from the rest, and stays so."
            yield Event(fields[total.target].variable.name, "total", detail)
        for i, formula in self.formulas.items():
            yield Event(fields[i].variable.name, "derived", f"It is {formula.text}.")


def read_formulas(fields: Sequence[Field], texts: Mapping[int, str]) -> dict[int, Formula]:
    """`texts` are by the field's place."""
    places = {str(field.variable.name): i for i, field in enumerate(fields)}
    formulas = {i: Formula(fields[i].variable.name, text, places) for i, text in texts.items()}
    try:
        Rules(formulas=formulas).roots()
    except CycleError as error:
        names = listing(names_of(fields, error.args[1][1:]))
        raise ValueError(f"derived goes in a circle: it computes {names} from itself.") from None
    for i, formula in formulas.items():
        _refuse_contradiction(fields, i, formula)
    return formulas


def _refuse_contradiction(fields: Sequence[Field], i: int, formula: Formula) -> None:
    """A slip such as a forgotten unit would put the imputed cells on another scale."""
    observed, computed = fields[i].values, formula.evaluate(np.array([x.values for x in fields]))
    both = np.isfinite(observed) & np.isfinite(computed)
    if np.count_nonzero(both) < 3:
        return
    gaps = np.abs(observed - computed)[both]
    if np.median(gaps) > max(observed[both].std() / 2, 0.05 * np.abs(observed[both]).mean()):
        row = np.flatnonzero(both)[np.argsort(gaps)[len(gaps) // 2]]
        raise ValueError(
            f"derived[{fields[i].variable.name!r}] disagrees with most observed values: "
            f"{formula.text} gives {computed[row]:.4g} where the table has {observed[row]:.4g}."
        )


def _sum_text(total: Total, fields: Sequence[Field]) -> str:
    """A category counts by its level's position from 0."""
    sizes = np.abs(total.weights)
    is_mean = len(sizes) > 1 and np.allclose(sizes * len(sizes), 1)
    text = ""
    for name, weight in zip(names_of(fields, total.parts), total.weights, strict=True):
        factor = "" if is_mean or abs(weight) == 1 else f"{abs(weight):.6g} * "
        plain = str(name) if str(name).isidentifier() else quoted(str(name))
        text += f" {'-' if weight < 0 else '+'} {factor}{plain}"
    text = text[3:] if total.weights[0] > 0 else f"-{text[3:]}"
    if is_mean:
        text = f"({text}) / {len(sizes)}"
    if total.constant:
        text += f" {'-' if total.constant < 0 else '+'} {abs(total.constant):.6g}"
    return text
