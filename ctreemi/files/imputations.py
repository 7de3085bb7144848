"""Imputations as mice, SPSS, Stata, SAS, Amelia, Blimp and Mplus lay them out."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.data.archive import is_archive
from ctreemi.data.imputations import Imputations
from ctreemi.data.long_format import split_long, stack_marker
from ctreemi.data.tables import Table, as_frame, column_names
from ctreemi.files.grids import read_text
from ctreemi.files.opening import existing_file
from ctreemi.files.r_data import R_ENDINGS, r_table, read_r
from ctreemi.files.tables import read_table, with_types
from ctreemi.imputation.stored import load_imputations
from ctreemi.writing import PathLike

Frames = tuple[list[pd.DataFrame], pd.DataFrame | None]  # the completed tables, and the original


def read_imputations(
    path_or_paths: PathLike | Sequence[PathLike], original: PathLike | Table = None, **options: Any
) -> Imputations:
    """Read imputations from one file, in any layout of docs/files.md, or from one file each.

    `original`, a file or a table, is the data with its holes, if the files lack it. `options` are
    those of `read_table`.
    """
    found = read_data(path_or_paths, original, **options)
    if not isinstance(found, Imputations):
        raise ValueError(f"{path_or_paths} holds one table, in no known layout of imputations.")
    return found


def read_data(
    path_or_paths: PathLike | Sequence[PathLike], original: PathLike | Table = None, **options: Any
) -> Imputations | pd.DataFrame:
    """Imputations if the files hold them, and else the one table."""
    paths: Any = [path_or_paths] if isinstance(path_or_paths, str | Path) else path_or_paths
    files = [existing_file(path) for path in paths]
    if len(files) == 1 and is_archive(files[0]):
        return load_imputations(files[0])
    types = options.pop("nominal", ()), options.pop("ordered", None)
    frames, own = _read_frames(files, options)
    if len(frames) == 1 and own is None and original is None:
        return with_types(frames[0], *types)
    if isinstance(original, str | Path):
        original = read_table(original, **options)
    frames = [with_types(frame, *types) for frame in frames]
    original = own if original is None else original
    return Imputations.from_frames(
        frames, None if original is None else with_types(as_frame(original).copy(), *types)
    )


def files_read(p): return list(map(Path,p))


def _read_frames(files: list[Path], options: Mapping[str, Any]) -> Frames:
    if len(files) == 1:
        files = _listed_files(files[0]) or files
    if len(files) != 1:
        return [read_table(file, **options) for file in files], None
    if files[0].suffix.lower() in R_ENDINGS and isinstance(found := read_r(files[0]), Mapping):
        return _from_mids(found, files[0])
    table = read_table(files[0], **options)
    if "_mi_m" in table and "_mi_id" in table:
        table = _stata_full(table)
    if marker := stack_marker(table, column_names(table)):
        return split_long(table, marker)
    return _stata_wide(table) or _mice_wide(table) or ([table], None)


def _listed_files(file: Path) -> list[Path]:
    """Mplus writes a file that names the others."""
    if file.suffix.lower() not in (".dat", ".txt") or file.stat().st_size > 100_000:
        return []
    named = [
        file.parent / line.strip() for line in read_text(file, None).splitlines() if line.strip()
    ]
    return named if all(len(one.name) < 200 and one.is_file() for one in named) else []


def _from_mids(mids: Mapping[str, Any], file: Path) -> Frames:
    if not {"data", "imp", "where", "m"} <= set(mids):
        raise ValueError(f"{file} holds neither a data frame nor a mids object.")
    original, where = r_table(mids["data"], file), np.asarray(mids["where"], bool)
    frames = [original.copy() for _ in range(int(mids["m"][0]))]
    for position, name in enumerate(original):
        rows = np.flatnonzero(where[:, position])
        for k, frame in enumerate(frames if len(rows) else ()):
            cells = mids["imp"][name].iloc[:, k]
            if cells.notna().any():
                frame[name] = _replaced(original[name], rows, cells)
    return frames, original.mask(where)


def _replaced(column: "pd.Series[Any]", rows: Any, cells: "pd.Series[Any]") -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).astype(column.dtype)
    elif pd.api.types.is_bool_dtype(column):
        cells = cells.astype(column.dtype)
    return pd.concat([column.drop(rows), cells.set_axis(rows)]).sort_index()


def _stata_full(table: pd.DataFrame) -> pd.DataFrame:
    """The style mlong repeats only the incomplete rows; flong repeats them all."""
    original = table[table["_mi_m"] == 0]
    blocks = [
        pd.concat([block, original[~original["_mi_id"].isin(block["_mi_id"])].assign(_mi_m=number)])
        for number, block in table.groupby("_mi_m")
    ]
    return pd.concat(blocks)


def _stata_wide(table: pd.DataFrame) -> Frames | None:
    found = {name: re.fullmatch(r"_(\d+)_(.+)", str(name)) for name in table}
    copies = {name: (int(m[1]), m[2]) for name, m in found.items() if m and m[2] in table}
    if not copies:
        return None
    original = table.drop(columns=[*copies, "_mi_miss"], errors="ignore")
    return [
        original.assign(
            **{source: table[name] for name, (k, source) in copies.items() if k == number}
        )
        for number in sorted({k for k, _ in copies.values()})
    ], original


def _mice_wide(table: pd.DataFrame) -> Frames | None:
    """Every column is name.1 to name.M, and name.0 if the original is there."""
    found = [re.fullmatch(r"(.+)\.(\d+)", str(name)) for name in table]
    pairs = [(m[1], int(m[2])) for m in found if m]
    names, numbers = list(dict.fromkeys(name for name, _ in pairs)), sorted({k for _, k in pairs})
    if min(len(names), len(numbers)) < 2 or not len(found) == len(pairs) == len(names) * len(
        numbers
    ):
        return None
    blocks = [table[[f"{name}.{k}" for name in names]].set_axis(names, axis=1) for k in numbers]
    return split_long(pd.concat([block.assign(**{".imp": k}) for k, block in enumerate(blocks)]))
