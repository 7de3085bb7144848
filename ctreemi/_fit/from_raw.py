"""Impute a raw table and grow either kind of tree, for procedures that do so repeatedly."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctreemi._base.checks import one_of
from ctreemi._base.parallel import Seed
from ctreemi._data.design import reserved_name
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import NO_PLAN, SamplingPlan
from ctreemi._data.tables import as_names, column_or_array
from ctreemi._fit.calibrated import fit_calibrated
from ctreemi._fit.independence import refuse_design_for_imputer_alone
from ctreemi._fit.model_trees import with_model
from ctreemi._fit.preparation import impute_for_formula
from ctreemi._fit.stack_m import fit_stacked
from ctreemi._tree.controls import read_controls
from ctreemi._tree.tree import Tree


def fit_raw(
    formula: str,
    frame: pd.DataFrame,
    seed: Seed,
    reserved: tuple[str, ...] = (),
    imputed_by: SamplingPlan = NO_PLAN,
    /,
    *,
    method: str = "calibrated",
    m: int | None = None,
    alpha: float = 0.05,
    auxiliary: Any = (),
    blocks: Any = None,
    cluster: Any = None,
    survey_weights: Any = None,
    strata: Any = None,
    family: str | None = None,
    parm: Any = None,
    center_by: Any = None,
    imputation: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    **control: Any,
) -> tuple[Tree, Imputations]:
    """`imputed_by` is a design for the imputer alone, if the tree has none."""
    stacked = one_of("method", method, ("calibrated", "stacked")) == "stacked"
    plan = SamplingPlan(cluster, survey_weights, strata)
    if not stacked:
        refuse_design_for_imputer_alone(plan, imputation)
    plan = plan.without_declined()
    if stacked:  # which refuses any part of a design, and names the weights first
        given = {name: part for name, part in plan._asdict().items() if part is not None}
        read_controls({"survey_weights": None} if survey_weights is not None else given)
    elif center_by is not None:
        raise ValueError("center_by is for method='stacked'. Here, use cluster or blocks.")
    # Like blocks, the groups of `center_by` help to impute, unless the imputer has its clusters.
    groups = center_by if blocks is None and not imputed_by.is_given else blocks
    reserved += reserved_name(center_by)
    design, imputations = impute_for_formula(
        formula,
        frame,
        as_names(auxiliary),
        m,
        seed,
        n_jobs,
        imputation,
        reserved,
        groups,
        plan if plan.is_given else imputed_by,
        family,
        parm,
    )
    design = design._replace(
        blocks=None if blocks is None else design.blocks,
        sampling=design.sampling if plan.is_given else None,
    )
    design = with_model(design, family, parm)
    if not stacked:
        return fit_calibrated(design, alpha, control, seed, imputations), imputations
    scale_minsize = control.pop("scale_minsize", True)
    centring: dict[str, Any] = {}
    if center_by is not None:
        name = center_by if reserved_name(center_by) else None
        centring["center_by"] = pd.Series(column_or_array(frame, center_by, "center_by"), name=name)
    return fit_stacked(design, alpha, scale_minsize, True, control, seed, **centring), imputations
