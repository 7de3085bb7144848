"""Giving each column its condition: the user's, its description's, its formula's, or one found."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from ctreemi._base.checks import SkippedWarning, in_command_line, listing, option, warn
from ctreemi._base.limits import MOST_CHARACTERS, at_most
from ctreemi._data.applicability import condition_of, has_holes_that_apply
from ctreemi._data.columns import Column
from ctreemi._data.conditions import Condition
from ctreemi._data.encoding import label
from ctreemi._data.imputations import Imputations
from ctreemi._impute.derived import Formula
from ctreemi._impute.fields import Event
from ctreemi._impute.gates import Gating
from ctreemi._impute.nesting import one_of_each, siblings_agree
from ctreemi._impute.settings import Settings
from ctreemi._impute.skips import find_skips

_LONGEST_CHAIN = 100  # trees and their exports follow one by recursion


class Conditioned(NamedTuple):
    columns: list[Column]  # with their conditions in their descriptions
    gating: Gating
    events: list[Event]


def with_conditions(columns: Sequence[Column], settings: Settings) -> Conditioned:
    for i, given in settings.only_if.items():
        if given is not None:
            what = f"The characters of only_if[{columns[i].variable.name!r}]"
            at_most(what, len(given), MOST_CHARACTERS)
    texts = _declared(columns, settings.only_if)
    settled = {*settings.only_if, *texts}
    settled.update(i for i, formula in settings.derived.items() if formula is not None)
    settled.update(i for i, method in settings.methods.items() if method is None)
    targets = [i for i in range(len(columns)) if i not in settled]
    found = _find(columns, targets, settings, texts)
    texts |= found
    if texts and settings.derived:
        _pass_to_derived(columns, settings.derived, texts)
    result = [column.only_if(texts.get(i)) for i, column in enumerate(columns)]
    gating = Gating(result)
    _refuse_long_chains(gating)
    events = []
    for i in sorted(texts):
        name = columns[i].variable.name
        detail = "Never observed elsewhere, so imputed" if i in found else "It applies"
        events.append(Event(name, "only if", f"{detail} only if {texts[i]}."))
        if str(name) not in condition_of(name, texts[i]).columns:
            events += _strays(gating, i)
            if i in gating.fillers:
                result[i] = gating.columns[i] = _with_filler(result[i], gating.fillers[i].value)
    if found:
        _warn_of_found({columns[i].variable.name: text for i, text in found.items()})
    return Conditioned(result, gating, events)


def _refuse_long_chains(gating: Gating) -> None:
    lengths: dict[int, int] = {}
    for block in gating.blocks:  # each comes after those that it reads
        length = 1 + max(lengths.get(i, 0) for i in block.sources)
        at_most("A chain of conditions in only_if", length, _LONGEST_CHAIN)
        lengths |= dict.fromkeys(block.members, length)


def with_recovered_conditions(imputations: Imputations) -> Imputations:
    """Most files cannot hold a condition. Find those that explain every cell that is left empty."""
    columns, m = imputations.columns, imputations.m
    targets = [i for i, holes in enumerate(imputations.has_holes_left) if holes]
    if not targets:
        return imputations
    declared = {i: text for i, x in enumerate(columns) if (text := x.variable.description.only_if)}
    first = [Column(x.variable, x.first_imputations(1).copies(1)[0]) for x in columns]
    found = find_skips(first, [i for i in targets if i not in declared], (), declared)
    tried = [x.only_if(found[i]) if i in found else x for i, x in enumerate(columns)]
    exact = [i for i in found if not has_holes_that_apply(tried[i], tried, m)]
    if not exact:
        return imputations
    cases = "; ".join(f"{columns[i].variable.name!r} only if {found[i]}" for i in exact)
    warn(f"The imputations leave cells empty, so they are read as: {cases}.", SkippedWarning)
    result = [tried[i] if i in exact else column for i, column in enumerate(columns)]
    return Imputations(imputations.data, result, m, imputations.origin)


def _with_filler(column: Column, value: float) -> Column:
    """Trees read it from the description, lest they take a 97 or a 0 for an answer."""
    variable = column.variable
    filler = label(variable.levels[int(value)]) if variable.is_categorical else value
    description = variable.description._replace(fillers=(filler,))
    return column._replace(variable=variable._replace(description=description))


def _find(
    columns: Sequence[Column], targets: list[int], settings: Settings, texts: Mapping[int, str]
) -> dict[int, str]:
    """A cluster-level column could stand in for a site that did not measure something. So it is
    a gate only on the evidence of many clusters, each counted once.
    """
    design, exempt = settings.design, set(settings.never_gates)
    if design is None or design.clusters is None:
        return find_skips(columns, targets, exempt, texts)
    upper = {i for i, x in enumerate(columns) if siblings_agree(x.values, design.clusters)}
    lower = [i for i in targets if i not in design.cluster_level]
    found = find_skips(columns, lower, exempt | upper, texts)
    if upper <= exempt:
        return found
    clusters = [Column(x.variable, one_of_each(x.values, design.clusters)) for x in columns]
    exempt |= set(range(len(columns))) - upper
    for i, text in find_skips(clusters, targets, exempt, texts).items():
        found[i] = f"{text} & {found[i]}" if i in found else text
    return found


def _declared(columns: Sequence[Column], given: Mapping[int, str | None]) -> dict[int, str]:
    texts = {}
    for i, column in enumerate(columns):
        text = given.get(i, column.variable.description.only_if)
        if text is None:
            continue
        name = column.variable.name
        condition = condition_of(name, text)
        absent = set(condition.columns) - {str(other.variable.name) for other in columns}
        if absent and i not in given:
            if not np.isnan(column.values).any():
                continue
            raise ValueError(
                f"Column {name!r} applies only if {text}, but the table lacks "
                f"{listing(sorted(absent))}. Add that, or impute every hole with "
                f"only_if={{{name!r}: None}}."
            )
        if str(name) in condition.columns:
            _check_code(column, condition)
        texts[i] = text
    return texts


def _check_code(column: Column, condition: Condition) -> None:
    name, description = column.variable.name, column.variable.description
    by_label = {label: code for code, label in description.value_labels}
    for one in (one for clause in condition.clauses for one in clause):
        if one.column != str(name):
            problem = f"it names a code of {name!r}, so it cannot name another column"
            raise condition.error(problem, one.start)
        for value in one.values:
            if one.operator == "!=" and description.marks_hole(by_label.get(str(value), value)):
                raise ValueError(
                    f"The file declares {label(value)} missing in column {name!r}, so those cells "
                    "are holes by now, like any other. Give the condition under which the question "
                    f"was asked, or keep the code by reading it with {option('not_applicable')}."
                )


def _pass_to_derived(
    columns: Sequence[Column], derived: Mapping[int, str | None], texts: dict[int, str]
) -> None:
    """A formula applies where all the columns that it reads do."""
    names = [column.variable.name for column in columns]
    positions = {str(name): i for i, name in enumerate(names)}
    sources = {
        i: list(Formula(names[i], text, positions).sources.values())
        for i, text in derived.items()
        if text is not None
    }
    try:
        order = [i for i in TopologicalSorter(sources).static_order() if i in sources]
    except CycleError:  # which `read_formulas` words
        return
    for i in order:
        gated = [j for j in (i, *sources[i]) if j in texts]
        for j in gated:
            if str(names[j]) in condition_of(names[j], texts[j]).columns:
                raise ValueError(
                    f"derived[{names[i]!r}] cannot use column {names[j]!r}, which holds a code "
                    "for rows where it does not apply. Give its only_if by other columns."
                )
        parts = list(dict.fromkeys(texts[j] for j in gated))
        parts = [part for part in parts if not any(f"({part})" in other for other in parts)]
        if parts:
            texts[i] = parts[0] if len(parts) == 1 else " & ".join(f"({part})" for part in parts)


def _strays(gating: Gating, position: int) -> list[Event]:
    """Of values that are observed where the condition is false."""
    variable, values, *_ = gating.columns[position]
    seen, opening = ~np.isnan(values), gating.openings[position]
    strays, fitting = seen & (opening == 0), np.count_nonzero(seen & (opening == 1))
    if not strays.any():
        return []
    count = unexplained = np.count_nonzero(strays)
    if position in gating.fillers and fitting:
        unexplained -= np.count_nonzero(values[strays] == gating.fillers[position].value)
    if unexplained > fitting:
        raise ValueError(
            f"only_if[{variable.name!r}] disagrees with most observed values: "
            f"{variable.description.only_if} is false for {count:,} of {count + fitting:,}."
        )
    detail = f"{count:,} observed where it does not apply. They stay, and are in no model."
    return [Event(variable.name, "only if", detail)]


def _warn_of_found(texts: Mapping[Hashable, str]) -> None:
    cases = "; ".join(
        f"{listing(name for name in texts if texts[name] == text)} only if {text}"
        for text in dict.fromkeys(texts.values())
    )
    first = next(iter(texts))
    remedy = f"only_if={{{first!r}: None}}, or only_if=False for all columns"
    if in_command_line.get():
        remedy = f"--only-if '{first}=', or --impute-all for all columns"
    else:
        remedy += " (in `imputation`, for a tree)"
    warn(
        f"Some columns are never observed in a group of rows, so they are imputed only outside it: "
        f"{cases}. If they were merely not measured there, impute them anyway with {remedy}. "
        "Stating the condition silences this warning.",
        SkippedWarning,
    )
