"""The conditions of the study of calibration, and their tables.

These are harsher than the defaults of `simulate`: heavy tails, rare classes, and holes that follow
no logistic line. The true tree splits on x1, and its right child on x2. The last predictor, z, has
no holes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi.simulation import Sample, Split, ampute, draw_table
from ctreemi.simulation._truth import Truth, true_leaves

FACTORS: dict[str, list[Any]] = {
    "n": [100, 250, 500, 1000, 4000, 20_000],
    "p": [6, 6, 12],
    "rate": [0.15, 0.3, 0.3, 0.45],
    "cause": ["MCAR", "x", "y", "x and y", "x and y", "x3 and y"],
    "link": ["logistic", "logistic", "step", "tails"],
    "together": [False, False, False, True],
    "predictors": ["numeric", "mixed", "skewed", "tied"],
    "shape": ["central", "central", "off-centre", "U", "deep"],
    "outcome": ["numeric", "numeric", "skewed", "binary", "rare", "three", "survival", "two"],
    "outcome_holes": [False, False, True],
    "m": [5, 10, 30],
}
FORMULAS = {"survival": "Surv(y, event) ~ .", "two": "y + y2 ~ ."}


class Condition(NamedTuple):
    effect: float  # 0 for no structure
    n: int = 500
    p: int = 6
    rate: float = 0.3
    cause: str = "MCAR"
    link: str = "logistic"
    together: bool = False  # x1 and x2 go missing in the same rows, as do x3 and x4, and so on
    predictors: str = "numeric"
    shape: str = "central"
    outcome: str = "numeric"
    outcome_holes: bool = False
    m: int = 30

    def __str__(self) -> str:
        holes = "MCAR" if self.cause == "MCAR" else f"on {self.cause}, {self.link}"
        outcome = f"{'incomplete ' * self.outcome_holes}{self.outcome} y"
        effect = f"{self.effect:g} {self.shape}; " * bool(self.effect)
        table = f"n {self.n:,}, {self.p} {self.predictors}"
        return (
            f"{effect}{table}; {outcome}; {self.rate:.0%} {holes}{', in pairs' * self.together}; "
            f"M {self.m}"
        )

    @property
    def formula(self) -> str:
        return FORMULAS.get(self.outcome, "y ~ .")

    @property
    def truth(self) -> Truth:
        one, two = self.effect, 2 * self.effect
        if not self.effect:
            return 0.0
        if self.shape == "U":
            return Split("x1", self.cut(-0.75), one, Split("x1", self.cut(0.75), 0.0, one))
        first, second = (-0.75, 0.75) if self.shape == "off-centre" else (0, 0)
        levels = ("a", "b", "c") if second else ("a", "b")
        low = levels if self.predictors == "mixed" else self.cut(second)
        third = np.exp(0.25) if self.predictors == "mixed" else self.cut(0.25)
        highest = Split("x3", third, two, 3 * one) if self.shape == "deep" else two
        return Split("x1", self.cut(first), 0.0, Split("x2", low, one, highest))

    def cut(self, deviate: float) -> float:
        """Where a normal deviate lies on a numeric predictor's scale."""
        scale = {"skewed": math.exp, "tied": math.floor}.get(self.predictors, float)
        return scale(deviate)


def spread_conditions(count: int, seed: int, **fixed: list[Any]) -> list[Condition]:
    """A fraction of the grid in which each listed level of each factor is about equally common."""
    rng = np.random.default_rng(seed)
    columns = {
        name: [levels[i % len(levels)] for i in rng.permutation(count)]
        for name, levels in (FACTORS | fixed).items()
    }
    return sorted(Condition(**factors) for factors in pd.DataFrame(columns).to_dict("records"))


def generate(factors: dict[str, Any], rng: np.random.Generator) -> Sample:
    condition = Condition(**factors)
    table = complete_table(condition, rng)
    holed, seed = _with_holes(table, condition, rng), int(rng.integers(2**62))
    return Sample(
        condition.truth, condition.formula, table, holed, table.head(100), condition.m, seed
    )


def complete_table(condition: Condition, rng: np.random.Generator) -> pd.DataFrame:
    """Mixed predictors take turns: normal, nominal, lognormal, binary and ordered."""
    n, p, truth = condition.n, condition.p, condition.truth
    names = [f"x{j}" for j in range(1, p)]
    mixed = names * (condition.predictors == "mixed")
    skewed = names if condition.predictors == "skewed" else mixed[2::5]
    tied = names * (condition.predictors == "tied")
    table = draw_table(0.0, n, p, nominal=mixed[1::5], ordered=mixed[4::5], seed=rng)
    table = table.rename(columns={f"x{p}": "z"}).assign(
        **{name: np.exp(table[name]) for name in skewed},
        **{name: np.round(table[name]).clip(-1, 3) for name in tied},
        **{name: _classes(table[name], [0.5]) for name in mixed[3::5]},
    )
    return table.assign(**_outcomes(true_leaves(truth, table)[1], condition.outcome, rng))


def _classes(values: Any, cuts: list[float]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.digitize(values, cuts), range(len(cuts) + 1))


def _outcomes(mean: np.ndarray, kind: str, rng: np.random.Generator) -> dict[str, Any]:
    n = len(mean)
    if kind == "numeric":
        return {"y": mean + rng.normal(size=n)}
    if kind == "skewed":
        return {"y": mean + rng.lognormal(size=n) / 2.16}
    if kind == "two":
        shared, first, second = rng.normal(size=(3, n)) * np.sqrt([[0.3], [0.7], [0.7]])
        return {"y": mean + shared + first, "y2": mean + shared + second}
    if kind == "survival":
        time, end = rng.exponential(np.exp(mean)), rng.exponential(3 * np.exp(mean.mean()), n)
        return {"y": np.minimum(time, end), "event": time <= end}
    cuts = {"binary": [1], "rare": [3.2], "three": [0, 1.8]}[kind]
    return {"y": _classes(1.7 * mean + rng.logistic(size=n), cuts)}


def _with_holes(
    table: pd.DataFrame, condition: Condition, rng: np.random.Generator
) -> pd.DataFrame:
    """The outcome's own holes, if any, depend on z alone. A second outcome lacks half its values.

    With the cause "x3 and y", x3 goes missing at random, and causes holes only where it is known.
    """
    names = [f"x{j}" for j in range(1, condition.p)]
    y = table["y"].to_numpy(float)
    y = np.log(y) if condition.outcome == "survival" else y
    on_y = (y - y.mean()) / (y.std() or 1) * ("y" in condition.cause)
    on_x = on_z = table["z"].to_numpy() * (condition.cause in ("x", "x and y"))
    if condition.cause == "x3 and y":
        table = ampute(table, condition.rate, columns=[names.pop(2)], seed=rng)
        on_x = (table["x3"].rank(pct=True).fillna(0.5).to_numpy() - 0.5) * np.sqrt(12)
    step = 2 if condition.together else 1
    table = _lose(table, names[::step], on_x + on_y, condition, rng)
    if condition.together:
        pairs = zip(names[::2], names[1::2], strict=False)
        table = table.assign(**{b: table[b].mask(table[a].isna()) for a, b in pairs})
    if condition.outcome_holes and condition.outcome != "survival":
        table = _lose(table, ["y"], on_z, condition, rng)
    return ampute(table, 0.5, columns=["y2"], seed=rng) if condition.outcome == "two" else table


def _lose(
    table: pd.DataFrame,
    columns: list[str],
    score: np.ndarray,
    condition: Condition,
    rng: np.random.Generator,
) -> pd.DataFrame:
    cause = score > np.quantile(score, 0.6) if condition.link == "step" else score
    shape = "tail" if condition.link == "tails" else "right"
    caused = table.assign(cause=cause)
    holed = ampute(
        caused, condition.rate, "mar", columns=columns, causes=["cause"], shape=shape, seed=rng
    )
    return holed.drop(columns="cause")
