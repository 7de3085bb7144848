"""How a tree was fitted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._tree.controls import Controls
from ctreemi._tree.structure import Records, Structure


class ConfirmationInfo(NamedTuple):
    n: int
    m: int
    alpha: float
    min_node: int
    n_clusters: int | None
    origin: Origin


@dataclass(eq=False)
class Info:
    """The settings and sizes of a tree grown on one table."""

    method: ClassVar[str] = "ctree"
    formula: str
    controls: Controls = field(repr=False)
    options: dict[str, Any] = field(repr=False)  # the keywords, as the caller gave them
    m: int
    n_original: int
    n_dropped: int  # rows without an outcome, over all m imputations
    outcome_dim: int
    origin: Origin = field(repr=False)
    blocked: bool = field(repr=False)
    pruned_by_hand: bool = field(default=False, repr=False, kw_only=True)
    # Set if the splits that other rows did not confirm were then removed.
    confirmation: ConfirmationInfo | None = field(default=None, repr=False, kw_only=True)

    @property
    def alpha(self) -> float:
        return self.controls.alpha

    @property
    def minsplit(self) -> int:
        return self.controls.minsplit

    @property
    def minbucket(self) -> int:
        return self.controls.minbucket

    @property
    def call(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{self.method}({self.formula!r}, data{keywords})"

    def test_columns(self, tests: Records) -> dict[str, Floats]:
        """What users see of some nodes' tests, which are given as nodes x predictors."""
        return {name: tests[name] for name in tests.dtype.names or ()}


@dataclass(eq=False)
class UncorrectedInfo(Info):
    """A tree grown on the stack, as if its rows were independent. Sizes are in stacked rows."""

    method: ClassVar[str] = "ctree_stacked"
    correction: ClassVar[str] = "none"

    @property
    def n_stacked(self) -> int:
        return self.n_original * self.m


@dataclass(eq=False)
class StackedInfo(UncorrectedInfo):
    """A Stack/M tree."""

    correction: ClassVar[str] = "statistic/M"
    n_splits_before: int
    n_splits_after: int
    grown: Structure = field(repr=False)  # before pruning
    verdicts: Records = field(repr=False)

    def test_columns(self, tests: Records) -> dict[str, Floats]:
        statistic, df = tests["statistic"], tests["df"]
        n_tested = np.sum(~np.isnan(statistic), axis=1, keepdims=True)
        return {
            "statistic": statistic,
            "df": df,
            "p_value": chi_square_p(statistic / self.m, df, n_tested),
            "statistic_rescaled": statistic / self.m,
            "p_raw": chi_square_p(statistic, df),
        }

    @cached_property
    def node_stats(self) -> pd.DataFrame:
        """A row for each inner node of the tree as it was grown, under that tree's ids."""
        inner = self.grown.inner_nodes
        nodes, verdicts = self.grown.nodes[inner], self.verdicts[inner]
        tests = self.grown.tests[nodes["tests"]]
        chosen = np.arange(len(inner)), nodes["variable"]
        columns = {name: values[chosen] for name, values in self.test_columns(tests).items()}
        return pd.DataFrame(
            {
                "node_id": inner + 1,
                "variable": [self.grown.predictors[v].name for v in nodes["variable"]],
                "n_tested": np.sum(~np.isnan(tests["statistic"]), axis=1),
                "statistic": columns["statistic"],
                "df": columns["df"].astype(int),
                "statistic_rescaled": columns["statistic_rescaled"],
                "p_raw": columns["p_raw"],
                "p_rescaled": chi_square_p(columns["statistic_rescaled"], columns["df"]),
                "p_rescaled_bonferroni": columns["p_value"],
                "p_min": verdicts["p_min"],
                "variable_min": [self.grown.predictors[v].name for v in verdicts["variable_min"]],
                "retained": verdicts["retained"].astype(bool),
            }
        )


@dataclass(eq=False)
class CalibratedInfo(Info):
    """A calibrated tree. Its size limits count original rows."""

    method: ClassVar[str] = "ctree_mi"
    imputations: Imputations | None = field(default=None, repr=False)  # if ctree_mi made them

    @property
    def holes_known(self) -> bool:
        """If not, a cell counted as imputed only where the imputations differ."""
        return self.origin.holes_known


def chi_square_p(statistic: Any, df: Any, n_tested: Any = 1) -> Floats:
    """The upper tail, adjusted by Sidak's formula over `n_tested` tests."""
    arrays = np.broadcast_arrays(statistic, df, n_tested)
    flat = [np.array(array, np.float64).ravel() for array in arrays]
    return kernels.chi_square_p_values(*flat).reshape(arrays[0].shape)
