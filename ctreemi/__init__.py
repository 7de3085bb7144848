"""Conditional inference trees from incomplete data, by multiple imputation."""

from ctreemi import arrays, datasets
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
from ctreemi.tree import Tree

__all__ = [
    "CtreemiWarning",
    "Imputations",
    "IncompleteWarning",
    "SingleTableWarning",
    "Tree",
    "arrays",
    "ctree",
    "ctree_stacked",
    "datasets",
    "impute",
    "prune_stack_m",
    "rescale_statistic",
    "stack_imputations",
]
