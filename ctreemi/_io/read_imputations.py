"""Imputations as mice, SPSS, Stata, SAS, Amelia, Blimp and Mplus lay them out."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, option, suggestion, warn
from ctreemi._base.writing import PathLike
from ctreemi._data.compacting import aligned_frames
from ctreemi._data.description import descriptions_of
from ctreemi._data.imputations import Imputations
from ctreemi._data.stacks.finding import Stack, find_stack, warn_if_unnamed, warn_if_unnumbered
from ctreemi._data.stacks.index_columns import NAMELESS
from ctreemi._data.stacks.long_format import (
    Frames,
    data_columns,
    in_one_order,
    separate_original,
    split_blocks,
)
from ctreemi._data.tables import Table, as_frame
from ctreemi._impute.only_if import with_recovered_conditions
from ctreemi._io import layouts
from ctreemi._io.describing import as_described
from ctreemi._io.opening import existing_file
from ctreemi._io.options import OPTIONS, Reading
from ctreemi._io.r.files import R_ENDINGS, is_table, r_table, read_r
from ctreemi._io.r.imputations import r_imputations
from ctreemi._io.read_table import stored_table
from ctreemi._io.saved.archive import is_archive
from ctreemi._io.saved.imputations import load_imputations

Paths = PathLike | Sequence[PathLike]


def read_imputations(
    path_or_paths: Paths, original: PathLike | Table = None, **options: Any
) -> Imputations:
    """Read imputations from one file, or from one file each.

    Parameters
    ----------
    path_or_paths
        A file in any layout of docs/imputation-files.md, or a list with a file for each imputation.
    original
        The data with its holes, as a file or a table, if the files lack it.
    **options
        Those of `read_table`.

    Returns
    -------
    Imputations

    Examples
    --------
    >>> imputations = read_imputations("blimp.dat", names=["age", "y"], missing=[999])
    """
    if unknown := next((name for name in options if name not in OPTIONS), None):
        raise TypeError(f"There is no option {unknown!r}.{suggestion(unknown, OPTIONS)}")
    found = _read(path_or_paths, original, Reading(**options), expects_imputations=True)
    if not isinstance(found, Imputations):
        raise ValueError(
            f"{path_or_paths} holds one table: it has no equal blocks that agree on the observed "
            "cells, as imputations do."
        )
    return found


def read_data(
    path_or_paths: Paths, original: PathLike | Table = None, **options: Any
) -> Imputations | pd.DataFrame:
    """Imputations if the files hold them, and else the one table."""
    return _read(path_or_paths, original, Reading(**options), original is not None)


def files_read(path_or_paths: Paths, encoding: str | None = None) -> list[Path]:
    """Every file that reading these would open."""
    files = _as_files(path_or_paths)
    if len(files) != 1 or not files[0].is_file():
        return files
    return [*files, *layouts.mplus_files(files[0], encoding), *layouts.flongsep_files(files[0])]


def _as_files(paths: Any) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _read(
    paths: Paths, original: PathLike | Table, reading: Reading, expects_imputations: bool
) -> Imputations | pd.DataFrame:
    files = [existing_file(file) for file in _as_files(paths)]
    if len(files) == 1 and is_archive(files[0]):
        _warn_of_unused(files[0], original, reading)
        return load_imputations(files[0])
    if len(files) == 1:
        files = layouts.mplus_files(files[0], reading.encoding) or files
    if len(files) == 1:
        frames, own = _from_one_file(files[0], reading, expects_imputations)
    else:
        frames, own = _from_tables([stored_table(file, reading) for file in files], reading)
    if original is None and own is None and len(frames) == 1:
        return frames[0]
    if isinstance(original, str | os.PathLike):
        original = stored_table(existing_file(Path(original)), reading)
    if original is not None:
        own = as_described(as_frame(original).copy(), reading)
    return with_recovered_conditions(Imputations.from_frames(frames, own))


def _warn_of_unused(file: Path, original: PathLike | Table, reading: Reading) -> None:
    names = ("missing", "not_applicable", "nominal", "ordered", "names")
    unused = [name for name in names if getattr(reading, name)]
    if original is not None:
        unused.append("original")
    if unused:
        warn(
            f"{file} keeps the types and holes with which it was imputed. To change them with "
            f"{' and '.join(map(option, unused))}, impute again.",
            ReadingWarning,
        )


def _from_one_file(file: Path, reading: Reading, expects_imputations: bool) -> Frames:
    if file.suffix.lower() not in R_ENDINGS:
        table = stored_table(file, reading)
    elif is_table(found := read_r(file)):
        table = r_table(found, file)
    else:
        tables, imputed = r_imputations(found, file)
        if imputed is None:
            return _from_tables(tables, reading)
        frames = _described_alike(tables, reading)
        return frames, frames[0].mask(imputed)
    if "_mi_id" in table and "_mi_m" not in table and (others := layouts.flongsep_files(file)):
        tables = [table, *(stored_table(other, reading) for other in others)]
        table = layouts.stacked(tables, "_mi_m")
    else:
        table = layouts.from_mlong(table)
    if tables := layouts.stata_wide_tables(table):
        return _from_tables(tables, reading)
    stack = find_stack(table)
    if stack and (stack.is_certain or expects_imputations):
        if not expects_imputations:
            warn_if_unnamed(stack, list(table.columns))
        return _from_stack(table, stack, reading)
    if tables := layouts.numbered_tables(table):
        # The numbers in names such as bp.1 hint at nothing, but asking for imputations does.
        index = "(imputation)" if expects_imputations else "(number)"
        stack = find_stack(layouts.stacked(tables, index))
        if stack and stack.is_certain and stack.blocks.label_column == tables[0].shape[1]:
            return _from_tables(tables, reading)
    return [as_described(table, reading)], None


def _from_stack(table: pd.DataFrame, stack: Stack, reading: Reading) -> Frames:
    """Missing codes apply once the columns that number blocks and rows are out of their way."""
    warn_if_unnumbered(stack)
    data = data_columns(table, stack.blocks)
    described = as_described(data.reset_index(drop=True), reading).set_axis(data.index)
    return separate_original(split_blocks(described, stack.blocks))


def _from_tables(tables: list[pd.DataFrame], reading: Reading) -> Frames:
    return separate_original(in_one_order(_described_alike(tables, reading)))


def _described_alike(tables: list[pd.DataFrame], reading: Reading) -> list[pd.DataFrame]:
    """Whether labelled codes make a category depends on the values, so all tables decide it."""
    tables = aligned_frames(
        [table.drop(columns=list(NAMELESS), errors="ignore") for table in tables]
    )
    if not descriptions_of(tables[0]):
        return [as_described(table.copy(), reading) for table in tables]
    stack = pd.concat(tables, ignore_index=True)
    stack.attrs = tables[0].attrs
    stack = as_described(stack, reading)
    blocks = np.arange(len(stack)).reshape(len(tables), -1)
    return [stack.take(rows).set_axis(tables[0].index) for rows in blocks]
