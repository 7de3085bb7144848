"""Conditional inference trees from incomplete data, by multiple imputation."""

from ctreemi import alternatives, arrays, datasets, diagnostics
from ctreemi.checks import CtreemiWarning, IncompleteWarning, SingleTableWarning
from ctreemi.data.imputations import Imputations
from ctreemi.fitting.ctree import ctree
from ctreemi.fitting.stack_m import (
    ctree_stacked,
    prune_stack_m,
    rescale_statistic,
    stack_imputations,
)
from ctreemi.imputation.chained import impute
from ctreemi.imputation.new_rows import impute_new
from ctreemi.imputation.screen import quickpred
from ctreemi.inference.pooling import pool
from ctreemi.tree import Tree

__all__ = [
    "CtreemiWarning",
    "Imputations",
    "IncompleteWarning",
    "SingleTableWarning",
    "Tree",
    "alternatives",
    "arrays",
    "ctree",
    "ctree_stacked",
    "datasets",
    "diagnostics",
    "impute",
    "impute_new",
    "pool",
    "prune_stack_m",
    "quickpred",
    "rescale_statistic",
    "stack_imputations",
]
