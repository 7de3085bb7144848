"""`quickpred`: a short list of predictors for each column of a wide table."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ctreemi._base.checks import number, whole_number
from ctreemi._data.encoding import encode_table
from ctreemi._data.tables import Table, as_frame, column_names, find_columns, positions_by_name
from ctreemi._impute.association import relevance
from ctreemi._impute.fields import names_of
from ctreemi._impute.plan import Plan
from ctreemi._impute.settings import Settings


def quickpred(
    data: Table,
    mincor: float = 0.1,
    minpuc: float = 0,
    *,
    include: Sequence[Any] = (),
    exclude: Sequence[Any] = (),
    most: int | None = 25,
) -> dict[Hashable, list[Hashable]]:
    """Choose each column's predictors, for `impute(predictors=...)`.

    Parameters
    ----------
    data
        The table with its holes.
    mincor
        A predictor must correlate by more than this with the column, or with its being missing.
    minpuc
        It must be observed in at least this share of the column's holes.
    include, exclude
        Columns that are always added, and that are never chosen. Include the outcome of your
        analysis.
    most
        How many of the strongest are kept, besides those in `include`. None keeps all.

    Returns
    -------
    dict
        For each column that can be imputed, the names of its predictors.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> ctreemi.quickpred(air, most=2)["Ozone"]
    ['Wind', 'Temp']
    """
    mincor, minpuc = number("mincor", mincor, 0, 1), number("minpuc", minpuc, 0, 1)
    most = None if most is None else whole_number("most", most, 0)
    frame = as_frame(data)
    positions = positions_by_name(column_names(frame))
    fields = Plan(encode_table(frame), Settings()).fields
    places = [field.position for field in fields]
    always = np.isin(places, find_columns(include, positions, "include"))
    never = np.isin(places, find_columns(exclude, positions, "exclude"))
    if not fields:
        return {}
    holes = np.isnan([field.values for field in fields]).astype(np.float64)
    usable = 1 - holes @ holes.T / np.maximum(holes.sum(axis=1, keepdims=True), 1)
    strength = np.where((usable >= minpuc) & ~never & ~always, relevance(fields), 0)
    np.fill_diagonal(strength, 0)
    predictors = {}
    for target, field in enumerate(fields):
        strongest = np.argsort(-strength[target], kind="stable")[:most]
        chosen = always.copy()
        chosen[strongest[strength[target, strongest] > mincor]] = True
        chosen[target] = False
        predictors[field.variable.name] = names_of(fields, np.flatnonzero(chosen))
    return predictors
