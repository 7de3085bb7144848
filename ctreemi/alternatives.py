"""Simple treatments of holes, to compare multiple imputation with.

Each returns a new table. A single filled table makes every later test too sure of itself, and
deletion is biased unless the holes fall completely at random.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import (
    IncompleteWarning,
    listing,
    number,
    one_of,
    require,
    warn,
    whole_number,
)
from ctreemi._data.columns import Column, Floats
from ctreemi._data.description import describe, descriptions_of
from ctreemi._data.encoding import encode_table, with_cells
from ctreemi._data.tables import (
    Table,
    as_frame,
    column_array,
    column_names,
    find_columns,
    frame_of_arrays,
    positions_by_name,
)
from ctreemi._impute.association import as_numbers
from ctreemi._impute.plan import Plan
from ctreemi._impute.settings import Settings

__all__ = [
    "add_indicators",
    "drop_sparse_columns",
    "fill",
    "fill_by_neighbours",
    "fill_by_regression",
    "listwise",
    "pairwise",
]


class Pairwise(NamedTuple):
    correlation: pd.DataFrame
    covariance: pd.DataFrame
    n: pd.DataFrame


def listwise(data: Table, columns: Sequence[Any] | None = None) -> pd.DataFrame:
    """Keep the rows that have no hole in `columns` (in any column, by default).

    Parameters
    ----------
    data
        A table with holes.
    columns
        Those that must be observed.

    Returns
    -------
    pandas.DataFrame
        The rows that are kept.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> len(ctreemi.alternatives.listwise(air))
    111
    """
    frame = as_frame(data)
    return frame.dropna(subset=None if columns is None else _names(frame, columns, "columns"))


def drop_sparse_columns(data: Table, most_missing: float = 0.5) -> pd.DataFrame:
    """Drop the columns with more than this share of holes.

    Parameters
    ----------
    data
        A table with holes.
    most_missing
        The largest share of holes that a column may have, from 0 to 1.

    Returns
    -------
    pandas.DataFrame
        The columns that are kept.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> "Ozone" in ctreemi.alternatives.drop_sparse_columns(air, 0.2)
    False
    """
    frame = as_frame(data)
    return frame.loc[:, ~(frame.isna().mean() > number("most_missing", most_missing, 0, 1))].copy()


def pairwise(data: Table) -> Pairwise:
    """Statistics of the numeric columns, each from the rows in which its pair is observed.

    The matrices need not be positive definite.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    Pairwise
        A named tuple of the statistics.

    Examples
    --------
    >>> statistics = ctreemi.alternatives.pairwise(ctreemi.datasets.airquality())
    """
    numbers = as_frame(data).select_dtypes(["number", "bool"], exclude="timedelta").astype(float)
    seen = numbers.notna().astype(int)
    return Pairwise(numbers.corr(), numbers.cov(), seen.T @ seen)


def add_indicators(data: Table, suffix: str = "_missing") -> pd.DataFrame:
    """Add a True-or-False column for each column that has holes. Fill the holes afterwards.

    Parameters
    ----------
    data
        A table with holes.
    suffix
        Added to a column's name, to name its indicator.

    Returns
    -------
    pandas.DataFrame
        The table and its indicators.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> int(ctreemi.alternatives.add_indicators(air)["Ozone_missing"].sum())
    37
    """
    frame = as_frame(data)
    holes = frame.isna()
    result = pd.concat([frame, holes.loc[:, holes.any()].add_suffix(suffix)], axis=1)
    positions_by_name(column_names(result))
    return result


def fill(data: Table, strategy: str = "mean", value: Any = None) -> pd.DataFrame:
    """Fill each column with its "mean", "median" or "mode", or with a "constant" `value`.

    A category takes its mode, or its median if that is asked for and it is ordered.

    Parameters
    ----------
    data
        A table with holes.
    strategy
        "mean", "median", "mode" or "constant".
    value
        For "constant": one value, or a mapping of columns to values.

    Returns
    -------
    pandas.DataFrame
        A filled copy.

    Examples
    --------
    >>> ctreemi.alternatives.fill({"x": [1.0, None, 3.0]})["x"].tolist()
    [1.0, 2.0, 3.0]
    """
    frame = as_frame(data)
    if one_of("strategy", strategy, ("mean", "median", "mode", "constant")) == "constant":
        return _fill_constant(frame, value)
    if value is not None:
        raise ValueError("value needs strategy='constant'.")
    columns = encode_table(frame)
    return _filled(frame, columns, {i: _centre(c, strategy) for i, c in enumerate(columns)})


def fill_by_neighbours(data: Table, k: int = 5) -> pd.DataFrame:
    """Fill each hole with the mean or the most common level of the k nearest rows that have it.

    Parameters
    ----------
    data
        A table with holes.
    k
        The number of neighbours.

    Returns
    -------
    pandas.DataFrame
        A filled copy.

    Examples
    --------
    >>> filled = ctreemi.alternatives.fill_by_neighbours(ctreemi.datasets.airquality(), k=3)
    """
    imputer = require("sklearn.impute", "sklearn").KNNImputer(n_neighbors=whole_number("k", k, 1))
    return _fill_by(as_frame(data), imputer.fit_transform)


def fill_by_regression(data: Table, sweeps: int = 10) -> pd.DataFrame:
    """Fill each hole with its linear prediction from the other columns, with no noise.

    Parameters
    ----------
    data
        A table with holes.
    sweeps
        The number of passes over the columns.

    Returns
    -------
    pandas.DataFrame
        A filled copy.

    Examples
    --------
    >>> filled = ctreemi.alternatives.fill_by_regression(ctreemi.datasets.airquality())
    """
    if "IterativeImputer" not in vars(require("sklearn.impute", "sklearn")):  # before its 1.10
        require("sklearn.experimental.enable_iterative_imputer", "sklearn")
    imputer = require("sklearn.impute", "sklearn").IterativeImputer(
        max_iter=whole_number("sweeps", sweeps, 1), tol=0, skip_complete=True
    )

    def transform(matrix: Floats) -> Any:
        # Running all the sweeps is the intent.
        ignored = require("sklearn.exceptions", "sklearn").ConvergenceWarning
        with warnings.catch_warnings(action="ignore", category=ignored):
            return imputer.fit_transform(matrix)

    return _fill_by(as_frame(data), transform)


def _names(frame: pd.DataFrame, columns: Any, argument: str) -> list[Any]:
    names = column_names(frame)
    return [names[i] for i in find_columns(columns, positions_by_name(names), argument)]


def _centre(column: Column, strategy: str) -> Floats:
    observed, kind = pd.Series(column.values).dropna(), column.variable.kind
    if strategy == "median" and kind != "nominal":
        return np.array([observed.quantile(0.5, "lower" if kind == "ordered" else "linear")])
    if strategy == "mean" and not column.variable.is_categorical:
        return np.array([observed.mean()])
    return np.array([observed.mode().min()])


def _fill_constant(frame: pd.DataFrame, value: Any) -> pd.DataFrame:
    if value is None:
        raise ValueError("strategy='constant' needs a value.")
    if isinstance(value, Mapping):
        values = dict(zip(_names(frame, list(value), "value"), value.values(), strict=True))
    else:
        values = dict.fromkeys(frame.columns[frame.isna().any()], value)
    result = frame.copy()
    for name, constant in values.items():
        column: Any = frame[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            if constant not in column.cat.categories:
                column = column.cat.add_categories([constant])
        elif column.dtype.kind == "O" and not isinstance(constant, str):
            column = column.astype(object)  # among text, any value is one more label
        cells = column.array.copy()
        try:
            cells[pd.isna(cells)] = constant  # `fillna` would turn numbers or dates into objects
        except (TypeError, ValueError):
            raise ValueError(f"Column {name!r} cannot hold the value {constant!r}.") from None
        result[name] = pd.Series(cells, frame.index, dtype=column.dtype)
    return result


def _fill_by(frame: pd.DataFrame, transform: Callable[[Floats], Floats]) -> pd.DataFrame:
    """Give a scikit-learn imputer standardised numbers and indicators, and read its result back."""
    columns = encode_table(frame)
    plan = Plan(columns, Settings())
    cells = {position: np.array([value]) for position, value in plan.constants.items()}
    if plan.fields:
        blocks = [as_numbers(field) for field in plan.fields]
        matrix = np.vstack(blocks).T
        mean, sd = np.nanmean(matrix, axis=0), np.nanstd(matrix, axis=0)
        filled = transform((matrix - mean) / sd) * sd + mean
        parts = np.split(filled, np.cumsum([len(block) for block in blocks[:-1]]), axis=1)
        for field, part in zip(plan.fields, parts, strict=True):
            values = part[field.holes, 0]
            if field.variable.kind == "nominal":
                values = part[field.holes].argmax(axis=1).astype(np.float64)
            elif len(field.codes):
                values = values.round().clip(0, len(field.codes) - 1)
            cells[field.position] = field.from_chain(values)
    return _filled(frame, columns, cells)


def _filled(
    frame: pd.DataFrame, columns: list[Column], cells: Mapping[int, Floats]
) -> pd.DataFrame:
    arrays, left = [], []
    for i, column in enumerate(columns):
        array, rows = column_array(frame, i), np.flatnonzero(np.isnan(column.values))
        values = np.broadcast_to(cells.get(i, np.nan), rows.shape)
        fillable = not np.isnan(values).all()
        arrays.append(
            with_cells(array, column.variable, rows, values) if fillable else array.copy()
        )
        if len(rows) and not fillable:
            left.append(column.variable.name)
    if left:
        warn(f"These columns keep their holes: {listing(left)}.", IncompleteWarning)
    return describe(frame_of_arrays(arrays, frame.columns, frame.index), descriptions_of(frame))
