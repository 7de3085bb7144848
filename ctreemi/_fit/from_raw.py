"""Impute a raw table and grow either kind of tree, for procedures that do so repeatedly."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctreemi._base.checks import one_of
from ctreemi._base.parallel import Seed
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.tables import as_names
from ctreemi._fit.calibrated import fit_calibrated
from ctreemi._fit.model_trees import with_model
from ctreemi._fit.preparation import impute_for_formula
from ctreemi._fit.stack_m import fit_stacked
from ctreemi._tree.tree import Tree


def fit_raw(
    formula: str,
    frame: pd.DataFrame,
    seed: Seed,
    reserved: tuple[str, ...] = (),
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
    imputation: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    **control: Any,
) -> tuple[Tree, Imputations]:
    stacked = one_of("method", method, ("calibrated", "stacked")) == "stacked"
    plan = SamplingPlan(cluster, survey_weights, strata)
    design, imputations = impute_for_formula(
        formula, frame, as_names(auxiliary), m, seed, n_jobs, imputation, reserved, blocks, plan
    )
    design = with_model(design, family, parm)
    if not stacked:
        return fit_calibrated(design, alpha, control, seed, imputations), imputations
    scale_minsize = control.pop("scale_minsize", True)
    tree = fit_stacked(design, alpha, scale_minsize, True, control, seed)
    return tree, imputations
