"""Guards of the assumption that rows are independent and equally likely to be sampled."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ctreemi._base.checks import ClusterWarning, in_command_line, warn
from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.design import Design
from ctreemi._data.sampling import FEWEST_CLUSTERS, SamplingPlan
from ctreemi._data.screening import is_named_like_id
from ctreemi._data.tables import Array, column_array, column_names
from ctreemi._fit.influence import influence_columns

_GROUP_NAME = re.compile(
    r"(.*[ _.-])?(sch|school|classroom|teacher|site|cent(er|re)|clinic|hosp|hospital|inst|ward"
    r"|practice|doctor|patient|subj|subject|participant|person|respondent|hh|household|fam|family"
    r"|litter|herd|cluster|psu|village|cohort)[ _.-]?(id|no|nr|num|number|code|name)?"
    r"|p?idn[or]|pid",
    re.IGNORECASE,
)
_QUANTITY_NAME = re.compile(
    r"(.*[ _.-])?(age|year|yr|month|week|day|hour|time|date|visit|wave|dose|conc|temp)s?"
    r"([ _.-].*)?",
    re.IGNORECASE,
)
# These name a treatment or a social class as often, but those have few levels.
_LOOSE_NAME = re.compile(r"class|group|area|unit|team|firm|plot|block", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z]+[ _.-]?\d+")  # such as S017
_FEWEST_UNNAMED_GROUPS = 10
_FEWEST_LOOSE_GROUPS = 30
_GLANCE = 100  # rows, from which most columns are ruled out
_MOST_ROWS = 50_000
_LEVEL = 0.001
_LEAST_RATIO = 1.5  # of the mean squares between and within groups


def refuse_design_for_imputer_alone(
    plan: SamplingPlan, imputation: Mapping[str, Any] | None
) -> None:
    for argument, part in plan._asdict().items():
        if part is None and (imputation or {}).get(argument) is not None:
            raise ValueError(
                f"In imputation, {argument} would reach only the imputer. Give it as {argument}=, "
                f"or add {argument}=False if the tree is to ignore it."
            )


def warn_of_ignored_design(design: Collection[str], within_groups: bool) -> None:
    """A stacked tree that compares rows within groups ignores only the weights."""
    if ignored := [part for part in design if part == "survey_weights" or not within_groups]:
        warn(
            f"The imputations were made with {' and '.join(ignored)}, but the stacked tree takes "
            "the rows as a simple random sample, and so may split on noise. The calibrated tree, "
            "ctree_mi, allows for the design.",
            ClusterWarning,
        )


def warn_of_groups_in(frame: pd.DataFrame, design: Design) -> None:
    if design.has_unused:
        warn_of_groups(column_names(frame), lambda i: column_array(frame, i), design)


def warn_of_groups(
    names: Sequence[Hashable], array_at: Callable[[int], Array], design: Design
) -> None:
    """Warn of the first column that the fit ignores, though it seems to mark clusters."""
    sampling = design.sampling
    if not design.has_unused or design.blocks is not None or (sampling and sampling.has_clusters):
        return
    used = _used(design)
    used.update(sampling.given.values() if sampling else ())
    outcomes = None
    for position, name in enumerate(names):
        if name in used:
            continue
        labels = array_at(position)
        is_id = is_named_like_id(name) and name != "index"  # which, if it repeats, counts trials
        is_named = is_id or _GROUP_NAME.fullmatch(str(name)) is not None
        if (groups := _groups(name, labels, is_named)) is None:
            continue
        outcomes = _outcome_ranks(design.outcomes) if outcomes is None else outcomes
        may_be_quantity = not is_id and labels.dtype.kind in "fiu"
        if any(_varies_between(groups, ranks, may_be_quantity) for ranks in outcomes):
            warn(_message(name), ClusterWarning)
            return


def _used(design: Design) -> set[Hashable]:
    columns = [
        *design.outcomes,
        *design.predictors,
        *(design.model.columns if design.model else ()),
    ]
    return {column.variable.column_name for column in columns}


def _message(name: Hashable) -> str:
    remedy = f"ctree_mi(..., cluster={name!r})"
    if in_command_line.get():
        remedy = f"--cluster {name}, with the calibrated method"
    return (
        f"Column {name!r} seems to group the rows, and the outcome varies between its groups. "
        "The tests take the rows as independent, so the tree may split on noise. If these are "
        f"clusters, such as sites or one person's visits, use {remedy}."
    )


def _groups(name: Hashable, labels: Array, is_named: bool) -> Indices | None:
    """Each row's group in the labels' order, or -1; None if the column is not like a cluster's."""
    if labels.dtype.kind not in "fiuO" or not len(labels):
        return None
    head = np.asarray(labels[:_GLANCE])
    if head.dtype.kind == "f" and (head > np.floor(head)).any():
        return None
    is_coded = isinstance(head[0], str) and _CODE.fullmatch(head[0]) is not None
    is_loose = _LOOSE_NAME.fullmatch(str(name)) is not None
    needs_runs = not (is_named or is_coded or is_loose)
    try:
        if needs_runs and not _is_in_runs(pd.factorize(head)[0]):
            return None
        groups, found = pd.factorize(labels[:_MOST_ROWS], sort=True)
    except (TypeError, NotImplementedError):  # cells such as lists are no labels
        return None
    fewest = FEWEST_CLUSTERS if is_named else _FEWEST_UNNAMED_GROUPS
    if not fewest <= len(found) <= 0.8 * np.count_nonzero(groups >= 0):
        return None
    if not is_named and _QUANTITY_NAME.fullmatch(str(name)):
        return None
    in_any_order = is_named or is_coded or (is_loose and len(found) >= _FEWEST_LOOSE_GROUPS)
    return np.asarray(groups) if in_any_order or _is_in_runs(pd.factorize(groups)[0]) else None


def _is_in_runs(numbers: Indices) -> bool:
    """Whether labels, numbered as they first appear, repeat and never come back."""
    return bool(numbers[-1] < 0.8 * len(numbers) and (numbers[1:] >= numbers[:-1]).all())


def _outcome_ranks(outcomes: Sequence[Column]) -> list[Floats]:
    """Of what the tests take from each observed outcome. Classes give their commonest one."""
    observed = [Column(y.variable, y.values[:_MOST_ROWS]) for y in outcomes]
    ranks: list[Floats] = []
    for variable, values, *_ in influence_columns(observed, 1, None):
        series = pd.Series(values)
        if variable.kind == "nominal":
            series = series.eq(series.mode().min()).astype(float).where(series.notna())
        ranks.append(np.asarray(series.rank(), np.float64))
    return ranks


def _varies_between(groups: Indices, values: Floats, may_be_quantity: bool) -> bool:
    """By the one-way analysis of variance.

    A quantity's neighbouring values have like means, and clusters' numbers do not. So where it may
    be one, the variance between groups comes from the steps between neighbours.
    """
    known = (groups >= 0) & ~np.isnan(values)
    groups, values = np.unique(groups[known], return_inverse=True)[1], values[known]
    sizes = np.bincount(groups)
    df_between, df_within = len(sizes) - 1.0, len(values) - len(sizes)
    if len(sizes) < FEWEST_CLUSTERS or df_within < FEWEST_CLUSTERS:
        return False
    means = np.bincount(groups, values) / sizes
    within = np.sum((values - means[groups]) ** 2) / df_within
    between = sizes @ (means - values.mean()) ** 2 / df_between
    if may_be_quantity:
        steps = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
        between, df_between = min(between, steps), df_between * 2 / 3  # the steps overlap
    if between <= _LEAST_RATIO * within:
        return False
    return bool(within == 0 or fdtrc(df_between, df_within, between / within) < _LEVEL)
