"""The holes of a table, before any imputation."""

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._impute.plan import Plan
from ctreemi._impute.settings import Settings
from ctreemi.diagnostics._hole_tests import hole_statistics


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
    predictors = [columns[i] for i in usable]
    kernels.Columns(predictors, len(frame), 1)  # which refuses what a tree would, such as inf
    holes = np.array([np.isnan(column.values) for column in columns], bool, ndmin=2)
    incomplete = np.flatnonzero(holes.any(axis=1))
    statistics, df = hole_statistics(holes[incomplete], predictors)
    # A column is not tested against itself, since no row that has it lacks it.
    n_tests = np.count_nonzero(~np.isnan(statistics), axis=1)
    places = np.empty(n_tests.sum(), np.intp)
    found = {name: np.empty(len(places)) for name in ("statistic", "df", "p_value")}
    for own, count, end in zip(statistics, n_tests, np.cumsum(n_tests), strict=True):
        order, p_values = _strongest_first(own, df, count)
        part = slice(end - count, end)
        places[part], found["p_value"][part] = order, p_values
        found["statistic"][part], found["df"][part] = own[order], df[order]
    names = {
        "column": frame.columns[incomplete].repeat(n_tests),
        "predictor": frame.columns[usable].take(places),
    }
    return pd.DataFrame(names | found, copy=False)


def _strongest_first(statistics: Floats, df: Floats, count: int) -> tuple[Indices, Floats]:
    """The positions of the `count` tests, by p-value and then statistic, and their p-values."""
    keys = np.where(np.isnan(statistics), np.inf, -statistics)
    order = np.argsort(keys)[:count]
    if not np.diff(keys[order]).all():  # ties keep the columns' order, which takes much longer
        order = np.argsort(keys, kind="stable")[:count]
    adjusted_for = np.full(count, float(count))
    p_values = kernels.chi_square_p_values(statistics[order], df[order], adjusted_for)
    by_p_value = np.argsort(p_values, kind="stable")
    return order[by_p_value], p_values[by_p_value]
