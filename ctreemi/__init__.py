"""Conditional inference trees from incomplete data, by multiple imputation."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctreemi import alternatives, arrays, datasets, diagnostics, plots, simulation, tables
    from ctreemi._base.checks import (
        ClusterWarning,
        ConvergenceWarning,
        CtreemiWarning,
        IncompleteWarning,
        ReadingWarning,
        SingleTableWarning,
        SkippedWarning,
    )
    from ctreemi._base.pooling import pool
    from ctreemi._data.imputations import Imputations
    from ctreemi._fit.calibrated import ctree_mi
    from ctreemi._fit.ctree import ctree
    from ctreemi._fit.stack_m import (
        ctree_stacked,
        prune_stack_m,
        rescale_statistic,
        stack_imputations,
    )
    from ctreemi._forest.forest import Forest
    from ctreemi._forest.growing import cforest
    from ctreemi._impute.chained import impute
    from ctreemi._impute.new_rows import impute_new
    from ctreemi._impute.quickpred import quickpred
    from ctreemi._inference.confirmation import Confirmation, confirm, prune_unconfirmed
    from ctreemi._inference.holdout import discover_confirm, split_holdout
    from ctreemi._inference.refitting import sensitivity, stability
    from ctreemi._inference.within import confirm_within
    from ctreemi._io.read_imputations import read_imputations
    from ctreemi._io.read_table import read_table
    from ctreemi._io.saved.loading import load
    from ctreemi._io.write import write_imputations, write_table
    from ctreemi._tree.tree import Tree
    from ctreemi.plots._html_report import write_report
    from ctreemi.simulation import ampute, simulate

    __version__: str

__all__ = [
    "ClusterWarning",
    "Confirmation",
    "ConvergenceWarning",
    "CtreemiWarning",
    "Forest",
    "Imputations",
    "IncompleteWarning",
    "ReadingWarning",
    "SingleTableWarning",
    "SkippedWarning",
    "Tree",
    "alternatives",
    "ampute",
    "arrays",
    "cforest",
    "confirm",
    "confirm_within",
    "ctree",
    "ctree_mi",
    "ctree_stacked",
    "datasets",
    "diagnostics",
    "discover_confirm",
    "impute",
    "impute_new",
    "load",
    "plots",
    "pool",
    "prune_stack_m",
    "prune_unconfirmed",
    "quickpred",
    "read_imputations",
    "read_table",
    "rescale_statistic",
    "sensitivity",
    "simulate",
    "simulation",
    "split_holdout",
    "stability",
    "stack_imputations",
    "tables",
    "write_imputations",
    "write_report",
    "write_table",
]

# Each name is imported when it is first used, so that a program pays only for the parts it calls.
_NAMES_BY_MODULE = {
    "_base.checks": [
        "ClusterWarning",
        "ConvergenceWarning",
        "CtreemiWarning",
        "IncompleteWarning",
        "ReadingWarning",
        "SingleTableWarning",
        "SkippedWarning",
    ],
    "_base.pooling": ["pool"],
    "_data.imputations": ["Imputations"],
    "_fit.calibrated": ["ctree_mi"],
    "_fit.ctree": ["ctree"],
    "_fit.stack_m": ["ctree_stacked", "prune_stack_m", "rescale_statistic", "stack_imputations"],
    "_forest.forest": ["Forest"],
    "_forest.growing": ["cforest"],
    "_impute.chained": ["impute"],
    "_impute.new_rows": ["impute_new"],
    "_impute.quickpred": ["quickpred"],
    "_inference.confirmation": ["Confirmation", "confirm", "prune_unconfirmed"],
    "_inference.holdout": ["discover_confirm", "split_holdout"],
    "_inference.refitting": ["sensitivity", "stability"],
    "_inference.within": ["confirm_within"],
    "_io.read_imputations": ["read_imputations"],
    "_io.read_table": ["read_table"],
    "_io.saved.loading": ["load"],
    "_io.write": ["write_imputations", "write_table"],
    "_tree.tree": ["Tree"],
    "plots._html_report": ["write_report"],
    "simulation": ["ampute", "simulate"],
}


def _load(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        globals()[name] = found = _load(name)
        return found
