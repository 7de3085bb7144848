"""Simulated tables with a known tree and known holes, for the study of calibration.

The true tree splits on x1, and its right child on x2. The last predictor, z, has no holes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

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


def spread_conditions(effects: list[float], count: int, seed: int) -> list[Condition]:
    """A fraction of the grid in which each level of each factor is about equally common."""
    rng = np.random.default_rng(seed)
    columns = {
        name: [levels[i % len(levels)] for i in rng.permutation(count)]
        for name, levels in {"effect": effects, **FACTORS}.items()
    }
    return sorted(Condition(*values) for values in zip(*columns.values(), strict=True))


def complete_table(condition: Condition, rng: np.random.Generator) -> pd.DataFrame:
    n, p = condition.n, condition.p
    x = np.sqrt(0.3) * rng.normal(size=n) + np.sqrt(0.7) * rng.normal(size=(p, n))
    mean = condition.effect * (x[0] > 0) * (1 + (x[1] > 0))
    table = {f"x{j + 1}": _predictor(x[j], j, condition.predictors) for j in range(p - 1)}
    return pd.DataFrame(table | {"z": x[-1], "y": _outcome(mean, condition.outcome, rng)})


def _predictor(x: np.ndarray, position: int, predictors: str) -> np.ndarray | pd.Categorical:
    kind = position % 5 if predictors == "mixed" else 0
    if kind in (0, 2):
        return np.exp(x) if kind else x
    cuts = [0.5] if kind == 3 else [-0.7, 0, 0.7]
    return pd.Categorical.from_codes(np.digitize(x, cuts), range(len(cuts) + 1), ordered=kind == 4)


def _outcome(mean: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray | pd.Categorical:
    if kind == "numeric":
        return mean + rng.normal(size=len(mean))
    if kind == "skewed":
        return mean + rng.lognormal(size=len(mean)) / 2.16
    cuts = {"binary": [1], "rare": [3.2], "three": [0, 1.8]}[kind]
    codes = np.digitize(1.7 * mean + rng.logistic(size=len(mean)), cuts)
    return pd.Categorical.from_codes(codes, range(len(cuts) + 1))


def with_holes(table: pd.DataFrame, condition: Condition, rng: np.random.Generator) -> pd.DataFrame:
    """The outcome's own holes, if any, depend on z alone."""
    y = table["y"].to_numpy(float)
    on_z = table["z"].to_numpy() * (condition.cause in ("x", "x and y"))
    on_y = (y - y.mean()) / (y.std() or 1) * (condition.cause in ("y", "x and y"))
    if not condition.rate:
        return table
    chances = np.zeros(table.shape)
    chances[:, :-2] = _chance(on_z + on_y, condition)[:, None]
    chances[:, -1] = _chance(on_z, condition) * condition.outcome_holes
    return table.mask(rng.random(table.shape) < chances)


def _chance(score: np.ndarray, condition: Condition) -> np.ndarray:
    if not score.any():
        return np.full(len(score), condition.rate)
    score = (score - score.mean()) / score.std()
    if condition.link == "step":
        score = 2.5 * (score > np.quantile(score, 0.6))
    elif condition.link == "tails":
        score = 1.5 * np.minimum(np.abs(score), 3)
    shift = 0.0
    for _ in range(6):
        chance = expit(score + shift)
        shift -= np.clip((chance.mean() - condition.rate) / np.mean(chance * (1 - chance)), -2, 2)
    return expit(score + shift)


def false_splits(tree) -> list[int]:
    """The ids of the splits that divide rows of one true leaf, or repeat a true split."""
    nodes, false = tree.structure.nodes, []
    allowed = {0: {0, 1}}
    for node in tree.structure.inner_nodes.tolist():
        variable = int(nodes["variable"][node])
        if variable not in allowed[node]:
            false.append(node + 1)
        left, right = tree.structure.children(node)
        rest = allowed[node] - {variable}
        allowed[left], allowed[right] = set() if variable == 0 else rest, rest
    return false


def is_exact(tree) -> bool:
    return tree.structure.nodes["variable"].tolist() == [0, -1, 1, -1, -1]
