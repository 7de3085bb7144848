"""Imputations as R's packages keep them: mice, Amelia, mitml and mitools."""

from pathlib import Path

import numpy as np
import pandas as pd

from ctreemi._data.compacting import aligned_frames
from ctreemi._data.stacks.finding import find_stack
from ctreemi._data.tables import Array
from ctreemi._io.r.columns import plain_values
from ctreemi._io.r.files import is_table, r_table
from ctreemi._io.r.objects import RObject

_LISTS_OF_IMPUTATIONS = {"mild", "mitml.list", "mi", "amelia", "imputationList"}


def r_imputations(found: RObject, file: Path) -> tuple[list[pd.DataFrame], Array | None]:
    """The tables, and which of their cells were imputed if the object says so."""
    data, imputed = found.element("data"), found.element("imp")
    if data is not None and imputed is not None and not is_table(imputed):
        return _from_mids(found, data, imputed.elements(), file)
    if "mitml" in found.classes:
        raise ValueError(f"{file} holds a mitml object. Save the result of mitmlComplete instead.")
    members = (found.element("imputations") or found).elements()
    if not members or not any(map(is_table, members)):
        raise ValueError(f"{file} holds neither a data frame nor imputations.")
    for number, member in enumerate(members, 1):
        if not is_table(member):
            raise ValueError(f"Element {number} of the list in {file} is not a data frame.")
    frames = aligned_frames([r_table(member, file) for member in members])
    if len(frames) > 1 and _LISTS_OF_IMPUTATIONS.isdisjoint(found.classes):
        stack = pd.concat(frames, keys=range(len(frames)), names=["(imputation)"]).reset_index(0)
        if find_stack(stack) is None:
            raise ValueError(
                f"The tables in {file} are not imputations: they do not agree on the observed "
                "cells. Save one table with saveRDS."
            )
    holes = found.element("missMatrix")
    if holes is None or tuple(holes.attribute_values("dim")) != frames[0].shape:
        return frames, None
    return frames, _truth_table(holes)


def _truth_table(matrix: RObject) -> Array:
    shape = [int(size) for size in matrix.attribute_values("dim")]
    return np.ma.filled(matrix.values(), False).astype(bool).reshape(shape, order="F")


def _from_mids(
    mids: RObject, data: RObject, imputed: list[RObject], file: Path
) -> tuple[list[pd.DataFrame], Array]:
    original, marked = r_table(data, file), mids.element("where")
    where = original.isna().to_numpy() if marked is None else _truth_table(marked)
    if where.shape != original.shape or len(imputed) < original.shape[1]:
        raise ValueError(f"The parts of the mids object in {file} do not fit its data.")
    replaced: list[dict[int, Array]] = [{} for _ in range(max(len(t.elements()) for t in imputed))]
    # Joined objects repeat the names of the imputations, so everything goes by position.
    for position, column in enumerate(data.elements()):
        rows = np.flatnonzero(where[:, position])
        if not len(rows):
            continue
        values = plain_values(column)
        for columns, cells in zip(replaced, imputed[position].elements(), strict=False):
            try:
                columns[position] = _filled(values, rows, plain_values(cells))
            except (ValueError, TypeError) as error:
                name = original.columns[position]
                raise ValueError(f"Cannot read the imputations of {name!r}: {error}.") from None
    return [r_table(data, file, columns) for columns in replaced] or [original], where


def _filled(values: Array, rows: Array, cells: Array) -> Array:
    if len(cells) != len(rows):
        raise ValueError(f"there are {len(cells):,} for {len(rows):,} holes")
    kept: Array = pd.Series(values).drop(rows)
    new: Array = pd.Series(cells, rows)
    if new.isna().all():  # the column was not imputed
        return values
    if isinstance(values, pd.Categorical):
        texts = new.astype("string").astype(object).where(new.notna())
        if not texts.dropna().isin(values.categories).all():
            raise ValueError("they are not among its levels")
        new = texts.astype(values.dtype)
    elif kept.isna().all():  # a passive column starts as NA, whatever it will hold
        return new.reindex(range(len(values))).array
    elif values.dtype.kind == "b" and isinstance(cells, pd.Categorical):
        new = (new == "TRUE").astype(values.dtype).where(new.notna())
    elif values.dtype.kind == "i" and (new.dropna() % 1 != 0).any():
        kept = kept.astype(np.float64)
    else:
        new = new.astype(values.dtype)
    return pd.concat([kept, new]).sort_index().array
