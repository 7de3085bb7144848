"""The conditions of the study of calibration, and their tables.

These are harsher than the defaults of `simulate`: heavy tails, rare classes, and holes that follow
no logistic line. The true tree splits on x1, and its right child on x2. The last predictor, z, has
no holes.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi.simulation import Sample, Split, ampute, draw_table
from ctreemi.simulation._truth import true_leaves

FACTORS = {
    "n": [200, 500, 4000, 20_000],
    "p": [6, 20],
    "rate": [0.15, 0.3, 0.45],
    "cause": ["MCAR", "x", "y", "x and y", "x and y"],
    "link": ["logistic", "step", "tails"],
    "predictors": ["numeric", "mixed"],
    "outcome": ["numeric", "skewed", "binary", "rare", "three"],
    "outcome_holes": [False, True],
    "m": [5, 30],
}


class Condition(NamedTuple):
    effect: float  # 0 for no structure
    n: int = 500
    p: int = 6
    rate: float = 0.3
    cause: str = "MCAR"
    link: str = "logistic"
    predictors: str = "numeric"
    outcome: str = "numeric"
    outcome_holes: bool = False
    m: int = 30

    def __str__(self) -> str:
        holes = "MCAR" if self.cause == "MCAR" else f"on {self.cause}, {self.link}"
        outcome = f"{'incomplete ' * self.outcome_holes}{self.outcome} y"
        effect = {0: "none", 0.5: "weak", 1: "strong"}[self.effect]
        table = f"n {self.n:,}, {self.p} {self.predictors}"
        return f"{effect}; {table}; {outcome}; {self.rate:.0%} {holes}; M {self.m}"

    @property
    def truth(self) -> Split | float:
        low = ("a", "b") if self.predictors == "mixed" else 0
        right = Split("x2", low, self.effect, 2 * self.effect)
        return Split("x1", 0, 0.0, right) if self.effect else 0.0


def spread_conditions(effects: list[float], count: int, seed: int) -> list[Condition]:
    """A fraction of the grid in which each level of each factor is about equally common."""
    rng = np.random.default_rng(seed)
    columns = {
        name: [levels[i % len(levels)] for i in rng.permutation(count)]
        for name, levels in {"effect": effects, **FACTORS}.items()
    }
    return sorted(Condition(*values) for values in zip(*columns.values(), strict=True))


def generate(factors: dict[str, Any], rng: np.random.Generator) -> Sample:
    condition = Condition(**factors)
    table = complete_table(condition, rng)
    holed, seed = _with_holes(table, condition, rng), int(rng.integers(2**62))
    return Sample(condition.truth, "y ~ .", table, holed, table.head(100), condition.m, seed)


def complete_table(condition: Condition, rng: np.random.Generator) -> pd.DataFrame:
    """Mixed predictors take turns: normal, nominal, lognormal, binary and ordered."""
    n, p, truth = condition.n, condition.p, condition.truth
    mixed = [f"x{j}" for j in range(1, p)] * (condition.predictors == "mixed")
    table = draw_table(truth, n, p, nominal=mixed[1::5], ordered=mixed[4::5], seed=rng)
    return table.rename(columns={f"x{p}": "z"}).assign(
        **{name: np.exp(table[name]) for name in mixed[2::5]},
        **{name: _classes(table[name], [0.5]) for name in mixed[3::5]},
        y=_outcome(true_leaves(truth, table)[1], condition.outcome, rng),
    )


def _classes(values: Any, cuts: list[float]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.digitize(values, cuts), range(len(cuts) + 1))


def _outcome(mean: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray | pd.Categorical:
    if kind == "numeric":
        return mean + rng.normal(size=len(mean))
    if kind == "skewed":
        return mean + rng.lognormal(size=len(mean)) / 2.16
    cuts = {"binary": [1], "rare": [3.2], "three": [0, 1.8]}[kind]
    return _classes(1.7 * mean + rng.logistic(size=len(mean)), cuts)


def _with_holes(
    table: pd.DataFrame, condition: Condition, rng: np.random.Generator
) -> pd.DataFrame:
    """The outcome's own holes, if any, depend on z alone."""
    y = table["y"].to_numpy(float)
    on_z = table["z"].to_numpy() * (condition.cause in ("x", "x and y"))
    on_y = (y - y.mean()) / (y.std() or 1) * (condition.cause in ("y", "x and y"))
    losses = [(table.columns[:-2], on_z + on_y), *[(["y"], on_z)] * condition.outcome_holes]
    for columns, score in losses:
        cause = score > np.quantile(score, 0.6) if condition.link == "step" else score
        table = ampute(
            table.assign(cause=cause),
            condition.rate,
            "mar",
            columns=columns,
            causes=["cause"],
            shape="tail" if condition.link == "tails" else "right",
            seed=rng,
        )
    return table.drop(columns="cause")
