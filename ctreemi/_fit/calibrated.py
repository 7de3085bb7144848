"""The calibrated tree. docs/calibration.md gives its rule."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import proportion
from ctreemi._base.parallel import Seed
from ctreemi._core import kernels
from ctreemi._data.columns import Column
from ctreemi._data.design import (
    Design,
    ImputedColumns,
    design_of_imputations,
    imputations_or_table,
    reserved_name,
)
from ctreemi._data.guessed_holes import refuse_hidden_holes
from ctreemi._data.imputations import Imputations
from ctreemi._data.other_columns import column_of_groups
from ctreemi._data.sampling import SamplingPlan, known_from_siblings, read_sampling, single_rows
from ctreemi._data.tables import Table, as_names
from ctreemi._fit.growth import check_for_imputations, grow, on_the_stack, training_for_guides
from ctreemi._fit.independence import (
    refuse_design_for_imputer_alone,
    warn_of_groups,
    warn_of_groups_in,
)
from ctreemi._fit.model_trees import controls_for, with_model
from ctreemi._fit.preparation import impute_for_formula, with_auxiliaries
from ctreemi._fit.twins import with_twins
from ctreemi._tree.controls import Controls, read_controls
from ctreemi._tree.info import CalibratedInfo
from ctreemi._tree.observed_counts import count_observed
from ctreemi._tree.short_cuts import with_short_cuts
from ctreemi._tree.tree import Tree
from ctreemi._tree.weighted_rows import Observed

MOST_LEVELS_IN_CLUSTERS = 200  # the test's time grows with their square


def ctree_mi(
    formula: str,
    data: Table | Imputations | Sequence[Table],
    m: int | None = None,
    alpha: float = 0.05,
    *,
    auxiliary: Hashable | Sequence[Hashable] = (),
    blocks: Any = None,
    cluster: Any = None,
    survey_weights: Any = None,
    strata: Any = None,
    family: str | None = None,
    parm: Hashable | Sequence[Hashable] = None,
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
    **control: Any,
) -> Tree:
    """Grow one tree from incomplete data, with tests that hold their level.

    Parameters
    ----------
    formula : str
        The outcomes and predictors, as in "y ~ a + b", "y1 + y2 ~ . - id" or "Surv(time, event) ~
        .".
    data : table, Imputations or list of tables
        A table with holes, which is imputed here; or its imputations. If a discrete column was
        imputed, they must come with their original table.
    m : int, optional
        How many imputations to make (30 by default), or to take from the start of `data`.
    alpha : float
        The level of the test that a split must pass.
    auxiliary : column name or list of them
        Columns that help to impute, or explain the holes, but are not split on. Of finished
        imputations, every column that the formula leaves out counts as one.
    blocks : column name or array, optional
        Groups on which tests and cuts are conditional.
    cluster, survey_weights, strata : column name or array, optional
        The design, if the rows are not a simple random sample: their sites, schools or persons;
        their sampling weights; and the strata within which the clusters were drawn. The imputer,
        the tests, the cuts and the leaves all allow for it. Imputations that were made with a
        design bring their own, and False declines a part of it. See docs/clusters.md.
    family, parm
        For a model in each node, as in "y ~ arm + age | x1 + x2": "gaussian", "binomial", "poisson"
        or "cox", which follows the outcome by default; and the terms whose coefficients are tested,
        if not all. See docs/model-trees.md.
    imputation : dict, optional
        Further keywords for `impute`.
    seed : int or Generator, optional
        Makes the imputations, and so the tree, repeatable.
    n_jobs : int
        How many threads impute.
    **control
        Settings of growth, as for `ctree`: `minsplit`, `minbucket`, `maxdepth` and the others in
        docs/trees.md. `nodesize`, `splittest`, and the maximum and Monte Carlo tests are refused.

    Returns
    -------
    Tree
        The calibrated tree. Imputations that were made here are in `info.imputations`.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> tree = ctreemi.ctree_mi("Ozone ~ .", air, seed=1)
    >>> tree.splits["variable"][0], tree.info.imputations.m
    ('Temp', 30)
    """
    source, auxiliary = imputations_or_table(data), as_names(auxiliary)
    read_controls(control)  # a misspelt control should not wait for the imputation
    plan = SamplingPlan(cluster, survey_weights, strata)
    if isinstance(source, pd.DataFrame):
        refuse_design_for_imputer_alone(plan, imputation)
        plan = plan.without_declined()
        design, made = impute_for_formula(
            formula, source, auxiliary, m, seed, n_jobs, imputation, (), blocks, plan, family, parm
        )
        if cluster is not False:
            warn_of_groups_in(source, design)
        return fit_calibrated(with_model(design, family, parm), alpha, control, seed, made)
    if imputation:
        raise ValueError("imputation holds settings for imputing, but data is already imputed.")
    columns = ImputedColumns(source, m)
    origin, sampling, reserved = columns.origin, None, auxiliary
    if origin.design or plan.is_given:
        plan = plan.or_else(origin.design, "imputations'", columns.names).without_declined()
        sampling = read_sampling(plan, columns.labels)
        reserved += (*plan.names.values(), *origin.design_columns)
    design = design_of_imputations(formula, columns, reserved, blocks=blocks)
    if origin.auxiliary and not auxiliary:
        named = {str(x.variable.column_name) for x in (*design.outcomes, *design.predictors)}
        helping = set(origin.helpers) - named
        auxiliary = tuple(name for name in origin.auxiliary if name in helping)
    if sampling or auxiliary or design.has_unused:
        reserved += reserved_name(blocks)
        design = with_auxiliaries(design._replace(sampling=sampling), columns, auxiliary, reserved)
    if cluster is not False:
        warn_of_groups(columns.names, columns.glance, design)
    return fit_calibrated(with_model(design, family, parm), alpha, control, seed)


def fit_calibrated(
    design: Design,
    alpha: float,
    control: dict[str, Any],
    seed: Seed,
    made: Imputations | None = None,
) -> Tree:
    controls = read_controls(control | {"alpha": proportion("alpha", alpha)})
    controls = controls_for(design, controls, control)
    check_for_imputations(controls, "ctree_mi")
    if "search" in controls.policies:
        raise ValueError("ctree_mi tests only observed values, so it cannot use missing='search'.")
    if design.m < 2:
        raise ValueError("ctree_mi needs m of 2 or more, to measure how the imputations vary.")
    design = _fitted_to_sampling(with_twins(design), controls)
    if not design.origin.holes_known:
        terms = design.model.columns if design.model else ()
        refuse_hidden_holes([*design.outcomes, *terms, *design.predictors], "ctree_mi")
    options = {"m": design.m, "alpha": alpha, **control}
    sampling = design.sampling
    # A model's scores are tested as clusters' totals are, since their variance is not constant.
    units = sampling or (design.model and single_rows(design.n))
    auxiliaries = kernels.Columns(design.auxiliaries, design.n, design.m)
    selector = partial(kernels.CalibratedSelector, auxiliaries, units and units.arrays)
    structure, info = grow(
        design,
        on_the_stack(controls, design.m),
        options,
        CalibratedInfo,
        seed=seed,
        selector=selector,
    )
    if np.count_nonzero(structure.nodes["unplaced"]):
        count_observed(structure, design.predictors)
    info.controls, info.imputations, info.sampling = controls, made, sampling
    helping = [Column(column.variable, column.values) for column in design.auxiliaries]
    if design.blocks is not None:
        helping.append(column_of_groups("blocks", pd.factorize(design.blocks)[0]))
    info.observed = Observed(np.array([column.values for column in design.predictors]), helping)
    info.training = training_for_guides(design.predictors, control)
    return Tree(with_short_cuts(structure, design.predictors), info)


def _fitted_to_sampling(design: Design, controls: Controls) -> Design:
    if (sampling := design.sampling) is None and design.model is None:
        return design
    argument = next(iter(sampling.given)) if sampling else "a model in each node"
    for name, is_set in (
        ("blocks", design.blocks is not None),
        ("multiway", controls.multiway),
        ("mincatsize", controls.mincatsize),
        ("splitstat='entropy'", controls.splitstat == "entropy"),
        ("priors", controls.priors is not None),
    ):
        if is_set:
            advice = f" Leave it out, or pass {argument}=False." if sampling else ""
            raise ValueError(f"In ctree_mi, {name} cannot go with {argument}.{advice}")
    for variable, *_ in design.predictors:
        if variable.n_nominal_levels > MOST_LEVELS_IN_CLUSTERS:
            raise ValueError(
                f"Column {variable.name!r} has {len(variable.levels):,} levels, and with "
                f"{argument} the limit is {MOST_LEVELS_IN_CLUSTERS}."
            )
    if sampling is None:
        return design
    model = design.model
    return design._replace(
        model=model
        and model.with_columns([known_from_siblings(c, sampling) for c in model.columns]),
        outcomes=[known_from_siblings(column, sampling) for column in design.outcomes],
        predictors=[known_from_siblings(column, sampling) for column in design.predictors],
    )
