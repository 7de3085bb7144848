"""Forests beside their peers, on one core: benchmarks/run forests [section ...]

With like settings, a tree grows on 63.2% of the rows, tries the root of the number of predictors,
splits nodes of 20 rows or more, and leaves 7 or more in each child. scikit-learn cannot draw
without replacement, but its bootstrap sample holds as many different rows, and its sizes count
those. Both it and ranger cut a factor's codes as numbers, which is the easier task.
"""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import duration, heading, in_r, ratio, row, run_sections, seconds
from held_out import public_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from workload import SIZES, as_numbers, complete_table, with_holes

import ctreemi

P = 10
TREES_BY_ROWS = {500: 500, 5000: 100, 100_000: 5}
TREES_FOR_IMPORTANCE = 50
PATIENCE = 2  # seconds, for each of scikit-learn's timings
SUBSAMPLE = "replace = FALSE, sample.fraction = 0.632"

RUNS = 10
FROM_MLBENCH = "get(data({}, package = 'mlbench'))"
TABLES = {  # an expression in R, and the outcome; the holes are the tables' own
    "Pima": (FROM_MLBENCH.format("PimaIndiansDiabetes2"), "diabetes"),
    "House votes": (FROM_MLBENCH.format("HouseVotes84"), "Class"),
    "Los Angeles ozone": (
        f"transform({FROM_MLBENCH.format('Ozone')}[-(2:3)], V1 = c(unclass(V1)))",
        "V4",
    ),
    "boys": ("mice::boys", "age"),
    "pbc": ("transform(survival::pbc[-(1:3)], bili = log(bili))", "bili"),
}


def mtry_of(p: int) -> int:
    return math.ceil(math.sqrt(p))


def scikit_forest(y: pd.Series, **settings: Any) -> Any:
    kind = RandomForestRegressor if pd.api.types.is_numeric_dtype(y) else RandomForestClassifier
    return kind(**settings)


def like_ours(ntree: int, p: int) -> dict[str, int]:
    sizes = {"min_samples_split": 20, "min_samples_leaf": 7}
    return {"n_estimators": ntree, "max_features": mtry_of(p), **sizes}


class Case(NamedTuple):
    n: int
    outcome: str
    ntree: int

    def table(self, seed: int = 1) -> pd.DataFrame:
        return complete_table(self.n, P, self.outcome, seed=seed)

    def our_fit(self) -> Callable[[], ctreemi.Forest]:
        return partial(
            ctreemi.cforest, "y ~ .", self.table(), self.ntree, minprob=0, progress=False
        )

    def scikit_fit(self) -> Callable[[], Any]:
        table = self.table()
        forest = scikit_forest(table["y"], **like_ours(self.ntree, P))
        return partial(
            forest.fit, as_numbers(table.drop(columns="y")), as_numbers(table[["y"]])[:, 0]
        )

    def ranger_fit(self, rows: str) -> str:
        """ranger splits a node that is larger than min.node.size."""
        return (
            f"ranger::ranger(x = {rows}[1:{P}], y = {rows}$y, num.trees = {self.ntree}, "
            f"mtry = {mtry_of(P)}, min.node.size = 19, min.bucket = 7, {SUBSAMPLE}, "
            f"probability = is.factor({rows}$y), oob.error = FALSE, "
            "num.threads = 1, verbose = FALSE)"
        )

    def report(self, ranger: float, scikit: float, ours: float) -> None:
        times = map(duration, (ranger, scikit, ours))
        row(f"{self.n:,}", self.outcome, self.ntree, *times, ratio(min(ranger, scikit), ours))


def cases(title: str) -> Iterator[Case]:
    heading(title, ["Rows", "Outcome", "Trees", "ranger", "scikit-learn", "Ours", "vs the faster"])
    for (n, ntree), outcome in itertools.product(TREES_BY_ROWS.items(), ["numeric", "3 classes"]):
        yield Case(n, outcome, ntree)


def growing() -> None:
    for case in cases(f"Growing, with {P} predictors"):
        ranger = in_r(case.ranger_fit("data"), case.table())["seconds"]
        case.report(ranger, seconds(case.scikit_fit(), patience=PATIENCE), seconds(case.our_fit()))


def predicting() -> None:
    for case in cases("Predicting means or shares for as many new rows"):
        new = case.table(seed=2)
        ranger = in_r(
            "predict(fit, new, num.threads = 1, verbose = FALSE)",
            pd.concat([case.table(), new]),
            setup=f"old <- head(data, {case.n}); new <- tail(data, {case.n}); "
            f"fit <- {case.ranger_fit('old')}",
        )["seconds"]
        method, new = (
            "predict" if case.outcome == "numeric" else "predict_proba",
            new.drop(columns="y"),
        )
        scikit = partial(getattr(case.scikit_fit()(), method), as_numbers(new))
        ours = partial(getattr(case.our_fit()(), method), new)
        case.report(ranger, seconds(scikit, patience=PATIENCE), seconds(ours))


def first_importance(forest: ctreemi.Forest) -> pd.DataFrame:
    """On a copy, since a forest keeps some of the work for the next call."""
    return copy.copy(forest).variable_importance(conditional=True, progress=False)


def importance() -> None:
    title = f"Conditional importance: 1,000 rows, {P} predictors, {TREES_FOR_IMPORTANCE} trees"
    heading(title, ["Outcome", "permimp", "Ours", "Ratio"])
    for outcome in ("numeric", "3 classes"):
        case = Case(1000, outcome, TREES_FOR_IMPORTANCE)
        peer = in_r(
            "permimp::permimp(fit, conditional = TRUE, threshold = 0.95, progressBar = FALSE)",
            case.table(),
            setup="fit <- party::cforest(y ~ ., data, controls = party::cforest_unbiased("
            f"ntree = {case.ntree}, mtry = {mtry_of(P)})); loadNamespace('permimp')",
        )["seconds"]
        own = seconds(partial(first_importance, case.our_fit()()))
        row(outcome, duration(peer), duration(own), ratio(peer, own))


def imputing() -> None:
    """missRanger stops after one sweep here, in which a model has on average half the columns."""
    size = SIZES["medium"]
    table = with_holes(complete_table(size.n, size.p))
    mice = "mice(data, m = 1, maxit = {}, method = 'rf', ntree = 10, printFlag = FALSE, {})"
    ranger = (
        "missRanger::missRanger(data, maxiter = {}, pmm.k = 5, num.trees = 10, verbose = 0, {})"
    )
    trees = {
        "as ours": f"mtry = function(p) p, min.node.size = 5, min.bucket = 3, {SUBSAMPLE}, ",
        "its own": "",
    }
    title = "One imputation of the medium, mixed table, with 10 trees"
    heading(title, ["Peer", "Sweeps", "Trees' settings", "Its time", "`forest`", "Ratio"])
    for name, call, sweeps in [("mice's `rf`", mice, 5), ("missRanger", ranger, 1)]:
        own = seconds(partial(ctreemi.impute, table, 1, sweeps, method="forest"))
        for label, settings in trees.items():
            peer = in_r(call.format(sweeps, settings + "num.threads = 1"), table)["seconds"]
            row(name, sweeps, label, duration(peer), duration(own), ratio(peer, own))


def squared_errors(table: pd.DataFrame, outcome: str, seed: int) -> list[float]:
    """On a random third of the rows. Two classes are 0 and 1, so theirs is the Brier score."""
    order = np.random.default_rng(seed).permutation(len(table))
    test, train = np.split(order, [len(table) // 3])
    x, y = as_numbers(table.drop(columns=outcome)), as_numbers(table[[outcome]])[:, 0]
    ours = ctreemi.cforest(f"{outcome} ~ .", table.iloc[train], seed=seed, progress=False)
    fits = [(ours, table.iloc[test])]
    for settings in (like_ours(ours.ntree, x.shape[1]), {}):
        peer = scikit_forest(table[outcome], random_state=seed, **settings)
        fits.append((peer.fit(x[train], y[train]), x[test]))
    if pd.api.types.is_numeric_dtype(table[outcome]):
        predictions = [forest.predict(rows) for forest, rows in fits]
    else:
        predictions = [np.asarray(forest.predict_proba(rows))[:, 1] for forest, rows in fits]
    return [np.mean((predicted - y[test]) ** 2) for predicted in predictions]


def excess(ours: np.ndarray, theirs: np.ndarray) -> str:
    error = (ours - theirs).std(ddof=1) / math.sqrt(len(ours))
    return f"{ours.mean() / theirs.mean() - 1:+.1%} ± {error / theirs.mean():.1%}"


def held_out() -> None:
    warnings.simplefilter("ignore", ctreemi.SkippedWarning)  # small boys have no puberty stage
    peers = ["scikit-learn, like settings", "Our excess", "Its defaults", "Our excess"]
    title = f"Held-out squared error: the mean of {RUNS} runs, ± its standard error between them"
    heading(title, ["Table", "Rows", "Holes", "`cforest`", *peers])
    for name, (expression, outcome) in TABLES.items():
        table = public_table(expression).dropna(subset=outcome)
        ours, *others = np.transpose([squared_errors(table, outcome, seed) for seed in range(RUNS)])
        cells = [cell for peer in others for cell in (f"{peer.mean():.4g}", excess(ours, peer))]
        holes = table.drop(columns=outcome).isna().mean(axis=None)
        row(name, len(table), f"{holes:.0%}", f"{ours.mean():.4g}", *cells)


def normal_table(rng: np.random.Generator, n: int, slope: float, holes: float) -> pd.DataFrame:
    """Of eight predictors, the first two have this slope."""
    x = rng.normal(size=(n, 8))
    y = slope * (x[:, 0] + x[:, 1]) + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < holes).assign(y=y)


def out_of_bag(runs: int = 40) -> None:
    header = ["Slope", "Holes", "Imputed", "Out of bag", "New rows", "Importance of noise"]
    heading(f"Errors over the outcome's variance, in {runs} tables of 200 rows", header)
    for slope, holes, beforehand in [(0, 0, 0), (0, 0.5, 0), (0, 0.5, 1), (1, 0.3, 0), (1, 0.3, 1)]:
        found = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            table, new = (normal_table(rng, n, slope, holes) for n in (200, 500))
            data = ctreemi.impute(table, 10, seed=seed) if beforehand else table
            forest = ctreemi.cforest("y ~ .", data, seed=seed)
            error = np.mean((forest.predict(new) - new["y"]) ** 2) / new["y"].var()
            noise = forest.variable_importance()["importance"].drop(["x0", "x1"]).mean()
            found.append([forest.oob_error / table["y"].var(), error, noise])
        pairs = zip(np.mean(found, axis=0), np.std(found, axis=0) / math.sqrt(runs), strict=True)
        figures = (f"{mean:.3f} ({error:.3f})" for mean, error in pairs)
        row(slope, holes, "Beforehand" if beforehand else "By cforest", *figures)


def importance_errors(runs: int = 100) -> None:
    header = ["Variable", "Holes", "Mean importance", "Its SD", "Mean std_error", "Coverage"]
    heading(f"Importance in {runs} tables of 500 rows, with 200 trees", header)
    for holes in (0, 0.4):
        tables = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            table = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "noise"])
            table["y"] = table["a"] + table["b"] + rng.normal(size=500)
            table["levels"] = pd.Categorical(rng.integers(30, size=500))
            table[["a", "noise"]] = table[["a", "noise"]].mask(rng.random((500, 2)) < holes)
            tables.append(ctreemi.cforest("y ~ .", table, 200, seed=seed).variable_importance())
        for name in ("a", "noise", "levels"):
            own = pd.concat(tables).loc[[name]]
            mean, spread = own["importance"].agg(["mean", "std"])
            truth = mean if name == "a" else 0
            covered = np.mean((own["lower"] < truth) & (truth < own["upper"]))
            row(
                name, holes, *(f"{x:.3f}" for x in (mean, spread, own["std_error"].mean(), covered))
            )


if __name__ == "__main__":
    run_sections(growing, predicting, importance, imputing, held_out, out_of_bag, importance_errors)
