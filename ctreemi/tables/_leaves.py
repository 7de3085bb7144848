"""A row for each leaf: who is in it, and its outcome."""

import math
from functools import partial
from typing import Any

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._data.encoding import label
from ctreemi._data.survival import is_survival
from ctreemi._inference.confirmation import Confirmation
from ctreemi._inference.effects import BASELINE, MEASURES
from ctreemi._inference.fixed_tree import RATIOS
from ctreemi._tree.info import CONDITIONAL
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.responses.classes import Shares
from ctreemi._tree.responses.effects import Effects
from ctreemi._tree.responses.numeric import Means
from ctreemi._tree.responses.survival import Curves
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import variable_label
from ctreemi.tables import _cells as cells
from ctreemi.tables._results import Result, parts_of
from ctreemi.tables._text_table import Columns, TextTable
from ctreemi.tables._wording import leaf_texts, level_of, term_texts

_MOST_CLASS_COLUMNS = 4
_BASELINES = {
    "gaussian": "intercept",
    "binomial": "baseline odds",
    "poisson": "baseline rate",
    "cox": "observed over expected events",
}
_AVERAGE = "n is the average number of rows over the imputations."
WEIGHTED = "Estimates rest on the observed values, with inverse probability weights."


def leaves(result: Result, decimals: int | None = None) -> TextTable:
    """The subgroups that a tree found: their conditions, sizes and outcomes.

    Parameters
    ----------
    result : Tree, Confirmation or the result of `discover_confirm`
        With a confirmation, sizes and estimates are those of the rows that confirmed.
    decimals : int, optional
        Of means, medians and differences. By default they suit the estimates' spread.

    Returns
    -------
    TextTable
        A row for each leaf.

    Examples
    --------
    >>> tree = ctreemi.ctree("Ozone ~ .", ctreemi.datasets.airquality())
    >>> ctreemi.tables.leaves(tree).to_frame()["Ozone, mean (SD)"][0]
    '55.6 (49.4)'
    """
    (tree, confirmation), decimals = parts_of(result), cells.checked_decimals(decimals)
    structure = tree.structure
    columns = [("Subgroup", leaf_texts(tree)), ("Node", [str(x + 1) for x in structure.leaves])]
    if confirmation is not None:
        return _confirmed_leaves(confirmation, columns, decimals)
    table = tree.node_table()
    columns.append(("n", [cells.count(size) for size in table["effective_n"]]))
    for name, heading, text in [
        ("n_clusters", "Clusters", cells.count),
        ("weight_share", "Weighted %", cells.percent),
    ]:
        if name in table:
            columns.append((heading, [text(value) for value in table[name]]))
    if structure.model is None:
        for summary in tree._completed_summaries:
            columns += _outcome_columns(summary, decimals)
    else:
        tested = tree.coefficients.query("tested").replace({"term": term_texts(tree)})
        for (term, measure), own in tested.groupby(["term", "measure"], sort=False):
            columns.append((f"{term}, {measure} (95% CI)", _effect_texts(own, decimals)))
    return TextTable._of_columns("Subgroups", columns, _notes(tree))


def coefficients(result: Result, decimals: int | None = None) -> TextTable:
    """Every coefficient in a model tree's leaves, from the rows that grew it.

    Parameters
    ----------
    result : Tree, Confirmation or the result of `discover_confirm`
        Its tree has a model in each node.
    decimals : int, optional
        Of means and differences. By default they suit the intervals.

    Returns
    -------
    TextTable
        A row for each leaf and coefficient.

    Examples
    --------
    >>> tree = ctreemi.ctree("Ozone ~ Wind | Temp", ctreemi.datasets.airquality())
    >>> ctreemi.tables.coefficients(tree).to_frame()["Term"][1]
    'Wind, difference'
    """
    (tree, _), decimals = parts_of(result), cells.checked_decimals(decimals)
    if tree.structure.model is None:
        raise ValueError("Only a tree with a model in each node has coefficients.")
    table, texts = tree.coefficients, dict[int, str]()
    for _, own in table.groupby("term"):
        texts |= dict(zip(own.index, _effect_texts(own, decimals), strict=True))
    columns = [
        ("Term", (table["term"].replace(term_texts(tree)) + ", " + table["measure"]).tolist()),
        ("Node", [str(node) for node in table["node_id"]]),
        ("Estimate (95% CI)", [texts[row] for row in table.index]),
        ("p", [cells.p_value(p) for p in table["p_value"]]),
    ]
    return TextTable._of_columns("Coefficients", columns, _notes(tree))


def _notes(tree: Tree) -> list[str]:
    info = tree.info
    notes = []
    for summary in tree._shown_summaries:
        if isinstance(summary, Effects):
            notes += summary.reference_notes(variable_label, labelled=True)
        else:
            notes += summary.footnotes()
    notes += info.centring_sentences()
    if tree.structure.model is not None:
        notes += node_notes(tree.coefficients)
    if info.m > 1:
        notes.append(_AVERAGE)
    if info.has_intervals or tree.structure.model is not None or _has_own_intervals(tree):
        notes.append(CONDITIONAL)
    if info.sampled is not None:
        notes.append(f"Estimates and intervals allow for {info.sampled.text}.")
    return notes


def _has_own_intervals(tree: Tree) -> bool:
    """Medians and outcomes of two values have them in every kind of tree."""
    return any(
        (isinstance(one, Curves) and one.bounds is not None)
        or (isinstance(one, Means | Shares) and one.share_bounds is not None)
        for one in tree._completed_summaries
    )


def node_notes(table: Any) -> list[str]:
    if "note" not in table:
        return []
    pairs = dict.fromkeys(zip(table["node_id"], table["note"], strict=True))
    return [f"Node {node}: {note}." for node, note in pairs if note]


def _outcome_columns(summary: Summary, decimals: int | None) -> Columns:
    name = variable_label(summary.variable)
    if isinstance(summary, Means):
        return [_means(summary, name, decimals)]
    if isinstance(summary, Shares):
        return _shares(summary, name)
    if isinstance(summary, Curves):
        return _medians(summary, decimals)
    return [(name, [summary.text(leaf) for leaf in range(len(summary.prediction))])]


def _means(summary: Means, name: str, decimals: int | None) -> tuple[str, list[str]]:
    means = summary.prediction
    if summary.share_bounds is not None:
        texts_of_shares = _intervals(cells.percent, means, *summary.share_intervals().T)
        return f"{name}: {level_of(summary.variable, 1)}, % (95% CI)", texts_of_shares
    if summary.bounds is None:
        formats = cells.value_formats(summary.variable, summary.sd / 5, means, decimals)
        texts = map(partial(cells.with_spread, formats), means, summary.sd)
        return f"{name}, mean (SD)", list(texts)
    lower, upper = summary.bounds[:, 0].T
    text, _ = cells.value_formats(summary.variable, upper - means, means, decimals)
    return f"{name}, mean (95% CI)", _intervals(text, means, lower, upper)


def _shares(summary: Shares, name: str) -> Columns:
    variable, shares = summary.variable, summary.shares
    levels = [level_of(variable, level) for level in variable.levels]
    if len(levels) > _MOST_CLASS_COLUMNS:
        return [(f"{name}, % in each class", [_class_list(levels, own) for own in shares])]
    if summary.bounds is None and summary.share_bounds is not None:
        texts = _intervals(cells.percent, shares[:, 1], *summary.share_bounds.T)
        return [(f"{name}: {levels[1]}, % (95% CI)", texts)]
    bounds = np.full((*shares.shape, 2), np.nan) if summary.bounds is None else summary.bounds
    unit = "%" if summary.bounds is None else "% (95% CI)"
    return [
        (f"{name}: {level}, {unit}", _intervals(cells.percent, shares[:, k], *bounds[:, k].T))
        for k, level in enumerate(levels)
        if k or len(levels) != 2
    ]


def _class_list(levels: list[str], shares: Floats) -> str:
    """Every class that occurs, the commonest first."""
    order = np.argsort(-shares, kind="stable")
    return "; ".join(f"{levels[k]} ({cells.percent(shares[k])})" for k in order if shares[k] > 0)


def _medians(summary: Curves, decimals: int | None) -> Columns:
    table, medians = summary.table_columns(""), summary.prediction
    number, _ = cells.value_formats(summary.variable, [], medians, decimals)

    def text(time: float) -> str:
        return "not reached" if math.isinf(time) else number(time)

    lower, upper = (table.get(end, np.full(len(medians), np.nan)) for end in ("lower", "upper"))
    heading = "Median survival (95% CI)" if "lower" in table else "Median survival"
    events = [cells.count(number) for number in table["events"]]
    return [("Events", events), (heading, _intervals(text, medians, lower, upper))]


def _intervals(text: cells.Format, estimates: Any, lower: Any, upper: Any) -> list[str]:
    return list(map(partial(cells.with_interval, text), estimates, lower, upper))


def _effect_texts(own: Any, decimals: int | None) -> list[str]:
    """Of one term's rows of `Tree.coefficients`."""
    effect, lower, upper = own["effect"], own["effect_lower"], own["effect_upper"]
    if own["measure"].iloc[0] in ("mean", "difference"):
        return _intervals(
            cells.number_format(upper - effect, effect, decimals), effect, lower, upper
        )
    return _intervals(cells.ratio, effect, lower, upper)


def _confirmed_leaves(found: Confirmation, columns: Columns, decimals: int | None) -> TextTable:
    table, info = found._leaves_in_numbers, found.info
    columns.append(("n", [cells.count(n) for n in table.drop_duplicates("node_id")["n"]]))
    for _, own in table.groupby(["outcome", "level"], sort=False, dropna=False):
        name, measure, texts = confirmed_estimates(found, own, decimals)
        columns.append((f"{name}, {measure} ({100 * (1 - info.alpha):g}% CI)", texts))
    notes = [f"Sizes and estimates are from {info.n:,} rows that did not grow the tree."]
    if info.m > 1:
        notes.append(_AVERAGE)
    if info.is_weighted:
        notes.append(WEIGHTED)
    if "reference" in table and table["reference"].notna().any():
        notes.append(f"Hazard ratios are against node {table['reference'].max():.0f}.")
    if info.sampled is not None:
        notes.append(f"Estimates and intervals allow for {info.sampled.text}.")
    if table["estimate"].isna().any():
        notes.append("A dash marks a subgroup with too few rows or clusters for an estimate.")
    notes += node_notes(table)
    return TextTable._of_columns("Subgroups in the confirmation rows", columns, notes)


def confirmed_estimates(
    found: Confirmation, own: Any, decimals: int | None
) -> tuple[str, str, list[str]]:
    """For a confirmation's rows of one outcome and level: their subject, measure and cells."""
    structure, outcome, level = found.tree.structure, own["outcome"].iloc[0], own["level"].iloc[0]
    variables = [one.variable for one in structure.responses]
    variable = next((one for one in variables if one.name == outcome), variables[0])
    name, measure = variable_label(variable), "mean score" if variable.kind == "ordered" else "mean"
    if is_survival(structure.outcomes):
        name, measure = "Survival", "hazard ratio" if "ratio" in own else "mean log-rank score"
    if structure.model is not None:
        if isinstance(level, str) and level != BASELINE:
            name = term_texts(found.tree).get(level, level)
        measure = MEASURES[structure.model.family]
        if level == BASELINE:
            measure = _BASELINES[structure.model.family]
    if "ratio" in own and (structure.model is None or own["ratio"].notna().any()):
        return name, measure, _intervals(cells.ratio, *(own[key] for key in RATIOS))
    estimates = own["estimate"], own["lower"], own["upper"]
    is_contrast = "n" not in own
    if outcome in found._share_outcomes:
        if not variable.is_categorical:
            name += f": {level_of(variable, 1)}"
        elif isinstance(level, str):  # an untestable split has none
            labels = {label(one): level_of(variable, one) for one in variable.levels}
            name += f": {labels.get(level, level)}"
        return name, "% points" if is_contrast else "%", _intervals(cells.percent, *estimates)
    spread = own["upper"] - own["estimate"]
    of_values, of_differences = cells.value_formats(variable, spread, own["estimate"], decimals)
    is_mean = measure == "mean" and not is_contrast
    return name, measure, _intervals(of_values if is_mean else of_differences, *estimates)
