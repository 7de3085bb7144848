"""Tables far from the workload, for everywhere.py."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from workload import complete_table, with_holes


class Case(NamedTuple):
    n: int
    p: int
    m: int
    rate: float = 0.2
    outcome: str = "numeric"
    levels: int = 4
    change: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame
    control: dict[str, float] | None = None

    def table(self) -> pd.DataFrame:
        """The outcome has no holes, since the estimators take none."""
        table = self.change(complete_table(self.n, self.p, self.outcome, self.levels, seed=8))
        return with_holes(table, self.rate, seed=9).assign(y=table["y"])


def tied(table: pd.DataFrame) -> pd.DataFrame:
    """Counts, of which five in six are 0."""
    return table.assign(**table.select_dtypes("number").clip(0, 3).round(0).floordiv(1.01))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    words = np.array([f"answer {letter}" for letter in "abcdefgh"], object)
    numbers = table.iloc[:, :-1].select_dtypes("number").iloc[:, ::2]
    return table.assign(
        **{name: words[pd.qcut(column, 8, labels=False)] for name, column in numbers.items()},
        **table.select_dtypes("category").astype(str),
    )


def steep(table: pd.DataFrame) -> pd.DataFrame:
    """The outcome rises so fast that each split takes only a few rows off the top."""
    return table.assign(y=np.exp(400 * (table["x1"].rank(pct=True) - 0.5)))


CASES = {
    "n 50": Case(50, 5, 10),
    "n 1,000,000": Case(1_000_000, 10, 2),
    "p 2": Case(5000, 2, 30),
    "p 2,000": Case(1000, 2000, 2),
    "M 200": Case(2000, 10, 200),
    "1% holes": Case(20_000, 10, 30, rate=0.01),
    "70% holes": Case(5000, 10, 30, rate=0.7),
    "20 classes": Case(5000, 10, 10, outcome="20 classes"),
    "400 levels": Case(20_000, 5, 5, levels=400),
    "ties": Case(100_000, 10, 5, change=tied),
    "text": Case(50_000, 10, 5, change=as_text),
    "deep": Case(5000, 5, 5, rate=0.02, change=steep, control={"minprob": 0, "alpha": 0.5}),
}
