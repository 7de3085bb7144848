"""Do pooled intervals cover? benchmarks/run validity [section ...]

x is of the kind under study, and has 30% holes: at random, or where y + z is high. Another
predictor, w, lacks 30% at random. The estimands are x's mean (its last level's share) and its
coefficient (its last level's) in the regression of y on x, z and w.

A "total" is the sum of five items in the table, of which its holes lack the last three. An "item"
is the last of them, and the total is observed. A "derived" x is the product of two columns.

A "skipped" x applies only to the rows that were `asked`, and is analysed in those. A fifth of the
rows lack `asked`, and half of these lack x with it. A "coded" x holds 97 where it does not apply,
and the table has no other sign of that.

A "product" x affects y in proportion to z, and a "step" x only where z > 0. The regression then
has that interaction too, and the slope is its coefficient.
"""

import itertools
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from harness import heading, in_r, row, run_sections
from two_level import beside_pan, in_clusters

import ctreemi
from ctreemi._base.pooling import rubin_table
from ctreemi.simulation import Study
from ctreemi.simulation._summary import performance

KINDS = ["numeric", "skewed", "binary", "nominal", "ordered"]
COMPUTED = ["total", "item", "derived"]
ONLY_IF = {"skipped": {"x": "asked == 1"}, "coded": {"x": "x != 97"}}
MODERATORS = {"product": lambda z: 0.5 * z, "step": lambda z: z > 0}  # the effect of x on y
MECHANISMS = ["MCAR", "MAR"]
LOST_WITH_X = {"total": ["q2", "q3", "q4"], "item": ["q2", "q3"], "derived": ["a"]}
ESTIMANDS = ["mean", "slope"]
INTERVAL = ["estimate", "lower", "upper"]
N, M = 400, 10
TREE_REPLICATES = 200

MICE = f"""
set.seed(1)
do.call(rbind, lapply(split(data[-1], data$replicate), function(table) {{
  imputed <- mice(table, m = {M}, printFlag = FALSE)
  last <- function(x) if (is.factor(x)) as.numeric(x == tail(levels(x), 1)) else x
  plain <- function(x) if (is.factor(x)) factor(x, ordered = FALSE) else x
  fits <- list(with(imputed, lm(last(x) ~ 1)), with(imputed, lm(y ~ z + w + plain(x))))
  do.call(rbind, lapply(fits, function(fit) {{
    pooled <- tail(summary(pool(fit), conf.int = TRUE), 1)
    data.frame(estimate = pooled$estimate, lower = pooled$`2.5 %`, upper = pooled$`97.5 %`)
  }}))
}}))
"""


def complete_table(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    z, w = rng.normal(size=(2, n))
    w = 0.3 * z + w
    others = {}
    if kind in ("total", "item"):
        trait = 0.5 * z + rng.normal(size=n)
        items = np.round(3 + 0.7 * trait + 0.8 * rng.normal(size=(5, n))).clip(1, 5)
        others = {f"q{i}": item for i, item in enumerate(items)} | {"total": items.sum(axis=0)}
        effect = 0.15 * others["total"]
        x = others.pop("total" if kind == "total" else "q4")
    elif kind == "derived":
        others = {"a": 5 + 0.5 * z + rng.normal(size=n), "b": rng.normal(1, 0.1, n)}
        x = others["a"] * others["b"]
        effect = 0.5 * x
    elif kind in ONLY_IF:
        others = {"asked": (0.5 + z + rng.logistic(size=n) > 0).astype(float)}
        x = 0.5 * z + rng.normal(size=n)
        effect = others["asked"] * (0.5 + 0.5 * x)
        x = np.where(others["asked"], x, 97)
    elif kind in MODERATORS:
        x = 0.5 * z + rng.normal(size=n)
        effect = MODERATORS[kind](z) * x
    elif kind in ("numeric", "skewed"):
        x = 0.5 * z + rng.normal(size=n)
        x = np.exp(0.6 * x) if kind == "skewed" else x
        effect = 0.5 * x
    else:
        if kind == "nominal":
            codes = np.argmax(np.outer(z, [0, 0.8, -0.5, 0.4]) + rng.gumbel(size=(n, 4)), axis=1)
        else:
            cuts = [0.5] if kind == "binary" else [-1.2, 0, 1.2]
            codes = np.digitize(0.8 * z + rng.logistic(size=n), cuts)
        effects = {
            "binary": [0, 0.8],
            "nominal": [0, 0.6, -0.4, 0.8],
            "ordered": [0, 0.3, 0.6, 0.9],
        }
        effect = np.take(effects[kind], codes)
        x = pd.Categorical.from_codes(codes, list("abcd")[: len(effects[kind])], kind == "ordered")
    y = effect + 0.4 * z + 0.3 * w + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "w": w, "y": y, **others})


def analyse(table: pd.DataFrame, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two estimates, their variances and their degrees of freedom."""
    if table["x"].dtype != "category":
        table = table[table["x"].notna() & (table["x"] != 97)]
    x, n = table["x"].array, len(table)
    terms = np.eye(len(x.categories))[x.codes, 1:] if x.dtype == "category" else np.asarray(x)
    design = np.column_stack([np.ones(n), table["z"], table["w"], terms])
    last = design[:, -1]
    if kind in MODERATORS:
        design = np.column_stack([design, last * MODERATORS[kind](table["z"].to_numpy())])
    inverse, y = np.linalg.inv(design.T @ design), table["y"].to_numpy()
    beta = inverse @ design.T @ y
    df = n - design.shape[1]
    slope_variance = inverse[-1, -1] * np.sum((y - design @ beta) ** 2) / df
    return np.array([[last.mean(), beta[-1]], [last.var(ddof=1) / n, slope_variance], [n - 1, df]])


@cache
def truth(kind: str) -> np.ndarray:
    return analyse(complete_table(kind, 2_000_000, np.random.default_rng(0)), kind)[0]


@dataclass
class Draw:
    kind: str
    table: pd.DataFrame
    seed: int
    method: str | None

    @cached_property
    def errors(self) -> np.ndarray:
        """For each estimand, the pooled estimate and its interval, less the truth."""
        derived = {"x": "a * b"} if self.kind == "derived" else None
        only_if = ONLY_IF.get(self.kind)
        imputations = ctreemi.impute(
            self.table, M, method=self.method, derived=derived, only_if=only_if, seed=self.seed
        )
        fits = [analyse(table, self.kind) for table in imputations]
        estimates, variances, df = np.swapaxes(fits, 0, 1)
        pooled = rubin_table(estimates, variances, df[0])
        return (np.array([pooled[name] for name in INTERVAL]) - truth(self.kind)).T


def generate(
    condition: dict[str, str], rng: np.random.Generator, method: str | None = None
) -> Draw:
    table = complete_table(condition["x"], N, rng)
    causes = ["y", "z"] if condition["holes"] == "MAR" else None
    table = ctreemi.ampute(table, 0.3, condition["holes"], columns=["x"], causes=causes, seed=rng)
    for name in LOST_WITH_X.get(condition["x"], ()):
        table[name] = table[name].mask(table["x"].isna())
    table = ctreemi.ampute(table, 0.3, columns=["w"], seed=rng)
    if condition["x"] == "coded":
        table = table.drop(columns="asked")
    elif condition["x"] == "skipped":
        chance = rng.random(N)
        table["x"] = table["x"].mask((table["asked"] == 0) | (chance < 0.1))
        table["asked"] = table["asked"].mask(chance < 0.2)
    return Draw(condition["x"], table, int(rng.integers(2**62)), method)


def error_of(estimand: str, draw: Draw, rng: np.random.Generator) -> dict[str, float]:
    return dict(zip(INTERVAL, draw.errors[ESTIMANDS.index(estimand)], strict=True))


def our_study(
    kind: str, holes: str, replicates: int, method: str | None = None, seed: int = 2027
) -> Study:
    methods = {estimand: partial(error_of, estimand) for estimand in ESTIMANDS}
    draw = partial(generate, method=method)
    return ctreemi.simulate({"x": kind, "holes": holes}, replicates, draw, methods, seed=seed)


def cell(measures: dict[str, float]) -> str:
    return f"{measures['coverage']:.1%}, {measures['bias']:+.3f}"


def our_cells(study: Study) -> list[str]:
    if len(study.failures):
        raise RuntimeError(study.failures["error"].iloc[0])
    table = study.performance(0).pivot(index="measure", columns="method", values="mean")
    return [cell(table[estimand].to_dict()) for estimand in ESTIMANDS]


def mice_cells(study: Study, kind: str, holes: str, replicates: int) -> list[str]:
    """The study's tables go to R in one batch, since starting R takes longer than a replicate."""
    tables = [study.replay({"x": kind, "holes": holes}, r).table for r in range(replicates)]
    stack = pd.concat(tables, keys=range(replicates), names=["replicate"]).reset_index(level=0)
    found = pd.DataFrame(in_r(MICE, stack)["value"])
    return [
        cell({name: mean for name, mean, _ in performance(found[k::2], true, 0.05)})
        for k, true in enumerate(truth(kind))
    ]


def ours() -> None:
    heading("Coverage and bias, 1,000 replicates", ["x", "Holes", *ESTIMANDS])
    for kind, holes in itertools.product([*KINDS, *COMPUTED, *ONLY_IF], MECHANISMS):
        row(kind, holes, *our_cells(our_study(kind, holes, 1000)))


def long_tail() -> None:
    heading("The skewed column under MAR, on 4,000 other tables", ["Method", *ESTIMANDS])
    for method in ("match", "pmm"):
        row(f"`{method}`", *our_cells(our_study("skewed", "MAR", 4000, method, seed=1)))


def forest() -> None:
    methods = {"default": None, "`cart`": "cart", "`forest`": "forest"}
    names = [f"{name}: {estimand}" for name in methods for estimand in ESTIMANDS]
    heading(f"Coverage and bias by method, {TREE_REPLICATES} replicates", ["x", "Holes", *names])
    for kind, holes in itertools.product([*KINDS, *MODERATORS], MECHANISMS):
        studies = [our_study(kind, holes, TREE_REPLICATES, method) for method in methods.values()]
        row(kind, holes, *itertools.chain.from_iterable(map(our_cells, studies)))


def beside_mice() -> None:
    names = [f"{who}: {estimand}" for who in ("ours", "mice") for estimand in ESTIMANDS]
    heading("Coverage and bias on the same 200 tables", ["x", "Holes", *names])
    for kind, holes in itertools.product(KINDS, MECHANISMS):
        study = our_study(kind, holes, 200)
        row(kind, holes, *our_cells(study), *mice_cells(study, kind, holes, 200))


if __name__ == "__main__":
    run_sections(ours, long_tail, forest, beside_mice, in_clusters, beside_pan)
