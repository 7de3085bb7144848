"""The one call to the compiled grower."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._base.parallel import Seed, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.design import Design
from ctreemi._data.node_model import kernel_model
from ctreemi._fit.influence import (
    by_variable,
    influence_columns,
    prior_factors,
    read_scores,
    scored,
)
from ctreemi._fit.model_trees import model_options
from ctreemi._fit.twins import settle_skipped
from ctreemi._tree.controls import Controls
from ctreemi._tree.holes import Holes
from ctreemi._tree.info import Info
from ctreemi._tree.structure import Records, Structure

AnyInfo = TypeVar("AnyInfo", bound=Info)


def grow(
    design: Design,
    controls: Controls,
    options: dict[str, Any],
    info_type: type[AnyInfo],
    weights: Floats | None = None,
    seed: Seed = None,
    selector: Callable[[kernels.TreeModel | None], kernels.SelectorKind] | None = None,
) -> tuple[Structure, AnyInfo]:
    """`design` has been through `with_twins`."""
    n, m, p, twins = design.n, design.m, len(design.predictors), design.skips.twins
    if weights is not None and design.kept is not None:
        weights = weights[design.kept]
    predictors, outcomes, scores = design.predictors, design.outcomes, {}
    if controls.scores is not None:
        scores = read_scores(controls.scores, outcomes, predictors, twins)
        predictors = [scored(column, scores.get(v)) for v, column in enumerate(predictors)]
        outcomes = [scored(column, scores.get(p + i)) for i, column in enumerate(outcomes)]
    survey = design.sampling and design.sampling.weights
    if design.model is None:
        counts = weights if survey is None else np.tile(survey, m)
        model, h = None, influence_columns(outcomes, m, counts, controls.ytrafo)
    else:
        model, marker = kernel_model(design.model, outcomes, n, m)
        h, options = [marker], options | model_options(design)
    _check_impurity(controls.splitstat, h)
    priors = None
    if controls.priors is not None:
        priors = prior_factors(controls.priors, design.outcomes, m, weights)
    stream = int(task_seeds(seed, 1)[0]) if controls.draws_at_random else 0
    grower = kernels.TreeGrower(
        kernels.Columns(predictors, n, m),
        kernels.Columns(h, n, m),
        controls,
        (selector or kernels.TestSelector)(model),
        _policies(controls, predictors, twins),
        priors if h[0].variable.kind == "nominal" else None,
        _blocks(design, controls),
        twins,
    )
    # Sizes count rows, never weights; but a row without any weight is not in the sample.
    (grown,) = grower.grow([weights if survey is None else np.sign(survey)], [stream])
    if grown.weight == 0:
        needed = [*design.outcomes, *(design.model.columns if design.model else ())]
        names = listing(column.variable.name for column in needed)
        needs = "" if weights is None else " and a positive weight"
        raise ValueError(f"The table has no row with a value of {names}{needs}.")
    if scores or controls.intersplit:
        for splits in (grown.nodes, grown.surrogates):
            _adjust_cuts(splits, design.predictors, scores, controls.intersplit)
    terms = design.model.columns if design.model else ()
    structure = Structure(
        grown.nodes,
        grown.routes,
        grown.surrogates,
        grown.tests,
        grown.members,
        tuple([column.variable for column in predictors]),
        tuple(map(Column.own_copy, design.outcomes)),
        m,
        stream,
        priors,
        model=design.model and design.model.with_columns([*map(Column.own_copy, terms)]),
    )
    if design.skips.sources:
        structure = settle_skipped(structure, design, controls)
    n_original = n if design.kept is None else len(design.kept)
    n_weightless = 0 if survey is None else n - int(np.count_nonzero(survey))
    if weights is None:
        n_dropped = (n_original - n_weightless) * m - design.n_skipped - round(grown.weight)
        n_dropped = max(n_dropped, 0)  # a row of weight 0 may be skipped in some imputations too
    else:
        n_dropped = int(np.isnan([column.values for column in h]).any(axis=0).sum())
    blocked = design.blocks is not None
    info = info_type(
        design.formula,
        controls,
        options,
        m,
        n_original,
        n_dropped,
        grown.outcome_rank,
        design.origin,
        blocked,
        n_skipped=design.n_skipped,
        n_weightless=n_weightless,
        holes=Holes.of([*design.outcomes, *terms, *design.predictors], n),
    )
    return structure, info


def on_the_stack(controls: Controls, m: int, **others: Any) -> Controls:
    """Size limits in original rows, as limits in stacked rows; with any other changes."""
    return controls._replace(
        minsplit=controls.minsplit * m,
        minbucket=controls.minbucket * m,
        mincatsize=controls.mincatsize * m,
        **others,
    )


def training_for_guides(predictors: list[Column], control: dict[str, Any]) -> list[Column] | None:
    """None if the caller said where holes go."""
    return None if "missing" in control or control.get("maxsurrogate") else predictors


def check_for_imputations(controls: Controls, method: str) -> None:
    wrong = None
    if controls.teststat != "quadratic":
        wrong = f"teststat={controls.teststat!r}"
    elif controls.splittest:
        wrong = "splittest"
    elif controls.testtype not in ("bonferroni", "univariate"):
        wrong = f"testtype={controls.testtype!r}"
    if wrong:
        raise ValueError(f"{method} corrects a chi-square statistic, so it cannot use {wrong}.")
    if controls.nodesize:
        raise ValueError(
            f"{method} takes no nodesize: a row is in a node in only some imputations."
        )


def _check_impurity(splitstat: str, h: list[Column]) -> None:
    if splitstat in ("gini", "entropy") and len(h) > 1:
        raise ValueError(f"splitstat={splitstat!r} needs one outcome, or their units would decide.")
    if splitstat == "entropy" and h[0].variable.kind != "nominal":
        raise ValueError("splitstat='entropy' needs a nominal outcome.")


def _policies(
    controls: Controls, predictors: list[Column], twins: Mapping[int, int]
) -> list[str] | None:
    if controls.missing == "majority":
        return None
    if isinstance(controls.missing, str):
        return [controls.missing] * len(predictors)
    named = by_variable(controls.missing, predictors, "missing", twins)
    return [named.get(v, "majority") for v in range(len(predictors))]


def _blocks(design: Design, controls: Controls) -> NDArray[np.int32] | None:
    if design.blocks is None or not design.n:
        return None
    if (
        controls.mincatsize
        or controls.nodesize
        or controls.splittest
        or "search" in controls.policies
        or controls.splitstat in ("gini", "entropy")
    ):
        raise ValueError(
            "blocks centres every statistic within each block, so it cannot be used with "
            "mincatsize, nodesize, splittest, missing='search', gini or entropy."
        )
    blocks = pd.factorize(design.blocks)[0]
    if np.any(blocks < 0):
        raise ValueError("blocks must be known, and not imputed, in every row.")
    for column in design.predictors:
        seen = ~np.isnan(column.values)
        values, one_per_block = column.values[seen], np.empty(blocks.max() + 1)
        one_per_block[blocks[seen]] = values
        if np.array_equal(one_per_block[blocks[seen]], values) and np.any(values != values[:1]):
            raise ValueError(
                f"Predictor {column.variable.name!r} is constant within every block, so it cannot "
                "be tested. Leave it out of the formula."
            )
    return blocks.astype(np.int32)


def _adjust_cuts(
    splits: Records, predictors: list[Column], scores: dict[int, Floats], intersplit: bool
) -> None:
    """Turn scores back into levels. For `intersplit`, go half-way to the next value in the whole
    column, so that no training row changes sides.
    """
    for v in set(splits["variable"].tolist()) - {-1}:
        chosen = (splits["variable"] == v) & np.isfinite(splits["threshold"])
        cuts = splits["threshold"][chosen]
        if v in scores:
            splits["threshold"][chosen] = np.searchsorted(scores[v], cuts) - 1
        elif intersplit and not predictors[v].variable.is_categorical:
            values = np.sort(predictors[v].every_value())
            following = values[np.searchsorted(values, cuts, side="right")]
            halfway = cuts + (following - cuts) / 2
            splits["threshold"][chosen] = np.where(halfway < following, halfway, cuts)
