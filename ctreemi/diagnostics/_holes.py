"""The holes of a table, before any imputation."""

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Indices, Variable
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._impute.plan import Plan
from ctreemi._impute.settings import Settings
from ctreemi._tree.controls import Controls


def incomplete_table(data: Table) -> pd.DataFrame:
    return data.data if isinstance(data, Imputations) else as_frame(data)


def complete_share(data: Table) -> float:
    """The share of rows that listwise deletion would keep.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    float

    Examples
    --------
    >>> round(ctreemi.diagnostics.complete_share(ctreemi.datasets.airquality()), 3)
    0.725
    """
    return float(incomplete_table(data).notna().all(axis=1).mean())


def hole_counts(data: Table) -> pd.DataFrame:
    """For each column, the number and the share of its cells that are missing.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    pandas.DataFrame
        A row for each column.

    Examples
    --------
    >>> table = ctreemi.diagnostics.hole_counts(ctreemi.datasets.airquality())
    """
    holes = incomplete_table(data).isna()
    return pd.DataFrame({"missing": holes.sum(), "share": holes.mean()})


def distinct_patterns(holes: Flags) -> tuple[Flags, Indices, Indices]:
    """The distinct rows, which of them each row is, and how often each occurs."""
    packed = np.zeros((len(holes), holes.shape[1] // 8 + 1), np.uint8)
    packed[:, : (holes.shape[1] + 7) // 8] = np.packbits(holes, axis=1)
    keys = packed.view(f"S{packed.shape[1]}").ravel()
    _, first, which, counts = np.unique(keys, True, True, True)
    return holes[first], which, counts


def patterns(data: Table) -> pd.DataFrame:
    """Each pattern of holes (True is missing), most common first, indexed by its number of rows.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    pandas.DataFrame
        A row for each pattern.

    Examples
    --------
    >>> table = ctreemi.diagnostics.patterns(ctreemi.datasets.airquality())
    """
    frame = incomplete_table(data)
    distinct, _, counts = distinct_patterns(frame.isna().to_numpy())
    order = np.lexsort((distinct.sum(axis=1), -counts))
    return pd.DataFrame(distinct[order], pd.Index(counts[order], name="rows"), frame.columns)


def hole_predictors(data: Table) -> pd.DataFrame:
    """Test each column's being missing against the observed values of each other column.

    This is the test that a tree makes in a node, adjusted over the predictors. A small p-value
    speaks against holes that fall completely at random.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    pandas.DataFrame
        The tests.

    Examples
    --------
    >>> table = ctreemi.diagnostics.hole_predictors(ctreemi.datasets.airquality())
    """
    frame = incomplete_table(data)
    columns = encode_table(frame)
    usable = [field.position for field in Plan(columns, Settings()).fields]
    tests = np.full((len(columns), len(columns)), np.nan, kernels.TEST)
    predictors = kernels.Columns([columns[i] for i in usable], len(frame), 1)
    for position, column in enumerate(columns):
        if (missing := np.isnan(column.values)).any():
            # The column itself cannot be tested, since no row that has it lacks it.
            outcome = Column(Variable(column.variable.name), missing.astype(np.float64))
            outcomes = kernels.Columns([outcome], len(frame), 1)
            grower = kernels.TreeGrower(predictors, outcomes, Controls(), kernels.TestSelector())
            tests[position, usable] = grower.test_node()
    order = np.lexsort((-tests["statistic"], tests["p_value"]))
    tests = np.take_along_axis(tests, order, axis=1)
    tested = np.nonzero(~np.isnan(tests["statistic"]))
    names = {"column": frame.columns[tested[0]], "predictor": frame.columns[order[tested]]}
    return pd.DataFrame(
        names | {name: tests[name][tested] for name in ("statistic", "df", "p_value")}
    )
