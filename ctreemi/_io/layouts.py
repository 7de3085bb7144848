"""Imputations that lie side by side, in part, or in several files, put as one stack."""

import os
import re
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from ctreemi._data.description import describe, descriptions_of
from ctreemi._data.stacks.index_columns import NAMELESS
from ctreemi._io.text.text_files import read_text


def mplus_files(file: Path, encoding: str | None) -> list[Path]:
    """The files that this one names, if that is all it holds."""
    if file.suffix.lower() not in (".dat", ".txt") or file.stat().st_size > 100_000:
        return []
    lines = map(str.strip, read_text(file, encoding).splitlines())
    named = [file.parent / line for line in lines if line]
    # Path.is_file would raise on a row of data that is too long to be a name.
    return named if all(map(os.path.isfile, named)) else []


def flongsep_files(file: Path) -> list[Path]:
    """Stata's style flongsep keeps imputation k of name.dta in _k_name.dta."""
    if file.suffix.lower() != ".dta":
        return []
    return list(takewhile(Path.is_file, (file.with_name(f"_{k}_{file.name}") for k in count(1))))


def stacked(frames: list[pd.DataFrame], index: str) -> pd.DataFrame:
    """One below another, numbered from 0 in a new column, with the descriptions of the first."""
    numbers = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    stack = pd.concat(
        [pd.concat(frames, ignore_index=True), pd.Series(numbers, name=index)], axis=1
    )
    stack.attrs = frames[0].attrs
    return stack


def from_mlong(table: pd.DataFrame) -> pd.DataFrame:
    """Stata's style mlong repeats only the incomplete rows, where flong repeats them all."""
    if "_mi_m" not in table or "_mi_id" not in table:
        return table
    numbers, ids = table["_mi_m"].to_numpy(), table["_mi_id"].to_numpy()
    original = np.flatnonzero(numbers == 0)
    blocks = {}
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        blocks[number] = np.append(own, original[~np.isin(ids[original], ids[own])])
    if not blocks:
        return table
    full = table.take(np.concatenate(list(blocks.values()))).reset_index(drop=True)
    full["_mi_m"] = np.repeat(list(blocks), [len(rows) for rows in blocks.values()])
    return full


def stata_wide_tables(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The original and its imputations, if columns _1_x, _2_x, ... repeat what is observed of x."""
    found = {name: re.fullmatch(r"_(\d+)_(.+)", str(name)) for name in table}
    copies = {name: (int(m[1]), m[2]) for name, m in found.items() if m and m[2] in table}
    if "_mi_miss" not in table and not all(
        _repeats(table[source], table[name]) for name, (_, source) in copies.items()
    ):
        return []
    original = table.drop(columns=[*copies, "_mi_miss"], errors="ignore")
    imputations = [
        original.assign(**{x: table[name] for name, (k, x) in copies.items() if k == number})
        for number in sorted({k for k, _ in copies.values()})
    ]
    return [original, *imputations] if imputations else []


def _repeats(source: pd.Series, copy: pd.Series) -> bool:
    """Most of the observed values will do, since the original may have a code for its holes."""
    both = source.notna() & copy.notna()
    same = source[both].astype(object) == copy[both].astype(object)
    return bool(2 * same.sum() >= both.sum())


def numbered_tables(table: pd.DataFrame) -> list[pd.DataFrame]:
    """One table for each number, if every column is name.1 to name.M, and perhaps name.0."""
    found = [re.fullmatch(r"(.+)\.(\d+)", str(name)) for name in table if name not in NAMELESS]
    columns = {(m[1], int(m[2])): m[0] for m in found if m}
    names = list(dict.fromkeys(name for name, _ in columns))
    numbers = sorted({k for _, k in columns})
    if len(numbers) < 2 or not len(found) == len(columns) == len(names) * len(numbers):
        return []
    tables = [table[[columns[name, k] for name in names]].set_axis(names, axis=1) for k in numbers]
    described = descriptions_of(table)
    first = {name: columns[name, numbers[0]] for name in names}
    describe(tables[0], {name: described[old] for name, old in first.items() if old in described})
    return tables
