"""The tables that the benchmarks time."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Size(NamedTuple):
    n: int
    p: int
    m: int


SIZES = {"small": Size(200, 5, 10), "medium": Size(1000, 10, 30), "large": Size(5000, 20, 30)}


def complete_table(
    n: int, p: int, outcome: str = "numeric", levels: int = 4, seed: int = 1
) -> pd.DataFrame:
    """Normal predictors with all correlations 0.3; every fifth is cut into `levels`, if any."""
    rng = np.random.default_rng(seed)
    x = np.sqrt(0.3) * rng.normal(size=(n, 1)) + np.sqrt(0.7) * rng.normal(size=(n, p))
    x1, x2, x3 = (x[:, j % p] for j in range(3))
    y = 0.8 * (x1 > 0) + 0.6 * (x1 > 0) * (x2 > 0.3) + 0.3 * x3 + rng.normal(size=n)
    table = {
        f"x{j + 1}": _classes(x[:, j], levels) if levels and j % 5 == 4 else x[:, j]
        for j in range(p)
    }
    if outcome == "numeric":
        table["y"] = y
    elif outcome == "bivariate":
        table |= {"y": y, "y2": 0.5 * y + 0.5 * (x2 > 0) + rng.normal(size=n)}
    else:
        table["y"] = _classes(y, int(outcome.removesuffix(" classes")))
    return pd.DataFrame(table)


def _classes(values: np.ndarray, count: int) -> pd.Categorical:
    codes = pd.qcut(values, count, labels=False)
    return pd.Categorical.from_codes(codes, [f"c{k:03d}" for k in range(count)])


def with_holes(table: pd.DataFrame, rate: float = 0.2, seed: int = 2) -> pd.DataFrame:
    return table.mask(np.random.default_rng(seed).random(table.shape) < rate)


def formula_of(table: pd.DataFrame) -> str:
    return "y + y2 ~ ." if "y2" in table else "y ~ ."


def as_numbers(table: pd.DataFrame) -> np.ndarray:
    """For scikit-learn, which is given the easier task: levels as their codes."""
    columns = [
        c.astype("category").cat.codes.where(c.notna()) if c.dtype.kind == "O" else c
        for _, c in table.items()
    ]
    return np.column_stack(columns).astype(float)
