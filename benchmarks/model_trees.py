"""Model trees beside partykit: benchmarks/run model_trees [section ...]"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import HERE, duration, heading, in_r, ratio, row, run_sections, seconds
from scipy import special

import ctreemi

FAMILIES = ("gaussian", "binomial", "poisson", "cox")
SOURCE = f"source('{HERE / 'model_scores.R'}');"
SPLITS = [f"x{j}" for j in range(1, 9)]


def outcome(family: str, linear: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    n = len(linear)
    if family == "cox":
        lived, watched = rng.exponential(np.exp(-0.7 * linear)), rng.exponential(2, n)
        return {"time": np.minimum(lived, watched), "y": 1.0 * (lived < watched)}
    if family == "binomial":
        return {"y": 1.0 * (rng.random(n) < special.expit(linear - 0.5))}
    if family == "poisson":
        return {"y": 1.0 * rng.poisson(np.exp(0.5 * linear))}
    return {"y": linear + rng.normal(size=n)}


def trial(
    family: str,
    n: int,
    seed: int,
    modifier: float = 0,
    prognosis: float = 1,
    treated: float = 0.5,
    holes: str | None = None,
) -> pd.DataFrame:
    """x1 and x2 predict the outcome, x3 changes the arm's effect, and x8 is always complete."""
    rng = np.random.default_rng(seed)
    x = 0.87 * rng.normal(size=(8, n)) + 0.5 * rng.normal(size=n)
    arm, age = 1.0 * (rng.random(n) < treated), rng.normal(size=n)
    effect = 0.7 + modifier * ((x[2] > 0) - 0.5)
    linear = prognosis * (x[0] + 1.5 * (x[1] > 0) - 0.75) + 0.3 * age + arm * effect
    columns = outcome(family, linear, rng) | {"arm": arm, "age": age}
    y = (columns["y"] - columns["y"].mean()) / columns["y"].std()
    if holes is not None:
        causes = {"MCAR": 0 * y, "on x and arm": x[7] + arm - treated, "on y": y}[holes]
        chance = special.expit(causes + special.logit(0.3) * (1 + 0.18 * causes.var()))
        x[:4][rng.random((4, n)) < chance] = np.nan
    return pd.DataFrame(columns | dict(zip(SPLITS, x, strict=True)))


def formula_of(family: str, terms: str = "arm") -> str:
    return f"{'Surv(time, y)' if family == 'cox' else 'y'} ~ {terms} | {' + '.join(SPLITS)}"


def in_r_by_table(code: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """`code` gives a data frame from the table `d`."""
    stack = pd.concat(tables, keys=range(len(tables)), names=["table"]).reset_index(level=0)
    each = f"function(d) cbind(table = d$table[1], {{ {code} }})"
    found = in_r(f"{SOURCE} do.call(rbind, lapply(split(data, data$table), {each}))", stack)
    return pd.DataFrame(found["value"])


def agreement() -> None:
    heading("The same leaves as partykit", ["Family", "Tested", "Tables", "Alike", "Mean leaves"])
    for family in FAMILIES:
        tables = [trial(family, 300 + 7 * seed, seed, modifier=2) for seed in range(100)]
        for table in tables:
            table["x4"] = pd.cut(table["x4"], [-9, -0.5, 0, 0.5, 9], labels=list("abcd"))
            table["x4"] = table["x4"].cat.as_unordered()
        formula = formula_of(family, "arm + age")
        for parm in (None, "arm"):
            tested = "NULL" if parm is None else repr(parm)
            sizes = "minbucket = 50, minsplit = 100"
            tree = f"model_ctree({formula}, d, '{family}', {tested}, {sizes})"
            theirs = in_r_by_table(f"data.frame(leaf = predict({tree}, d, type = 'node'))", tables)
            ours = [
                ctreemi.ctree(formula, table, family=family, parm=parm, minbucket=50)
                for table in tables
            ]
            alike = sum(
                np.array_equal(own.apply(table), leaves["leaf"])
                for own, table, (_, leaves) in zip(
                    ours, tables, theirs.groupby("table"), strict=True
                )
            )
            leaves = np.mean([own.n_leaves for own in ours])
            row(family, parm or "all", len(tables), alike, f"{leaves:.1f}")


def first_split(family: str, table: pd.DataFrame, seed: int) -> str | None:
    tree = ctreemi.ctree_mi(
        formula_of(family), table, 5, family=family, parm="arm", seed=seed, maxdepth=1
    )
    return tree.structure.split_variable(0).name if tree.n_leaves > 1 else None


def level(runs: int = 1000) -> None:
    conditions = [(400, 0.5, "MCAR"), (1000, 0.25, "on x and arm"), (1000, 0.25, "on y")]
    heading(
        f"No modifier: the share of {runs:,} trees that split",
        ["Family", *(f"n {n:,}, {share:.0%} treated, {holes}" for n, share, holes in conditions)],
    )
    for family in FAMILIES:
        shares = [
            np.mean(
                [
                    first_split(family, trial(family, n, seed, treated=share, holes=holes), seed)
                    is not None
                    for seed in range(runs)
                ]
            )
            for n, share, holes in conditions
        ]
        row(family, *(f"{share:.3f}" for share in shares))


def recovery(runs: int = 60) -> None:
    heading(
        f"A true modifier: the share of {runs} trees that split on it first",
        ["Family", "Prognostic variables", "Holes", "`ctree_mi`", "On complete rows"],
    )
    found = []
    for family, modifier in (("gaussian", 0.9), ("binomial", 1.8)):
        for prognosis, holes in ((0, "MCAR"), (1, "MCAR"), (1, "on y")):
            tables = [trial(family, 800, s, modifier, prognosis, holes=holes) for s in range(runs)]
            ours = np.mean([first_split(family, t, s) == "x3" for s, t in enumerate(tables)])
            call = "lmtree(" if family == "gaussian" else "glmtree(family = binomial, "
            theirs = in_r_by_table(
                f"tree <- {call}{formula_of(family)}, data = d, parm = 2, maxdepth = 2);"
                "v <- split_node(node_party(tree))$varid;"
                "data.frame(first = if (is.null(v)) '' else names(tree$data)[v])",
                [table.dropna() for table in tables],
            )
            found.append((ours, np.mean(theirs["first"] == "x3")))
            shares = (f"{share:.2f}" for share in found[-1])
            row(family, "strong" if prognosis else "none", holes, *shares)
    row("Mean", "", "", *(f"{share:.2f}" for share in np.mean(found, axis=0)))


def speed() -> None:
    heading(
        "n = 2,000 and p = 8",
        ["Family", "Leaves", "`ctree`", "partykit's `ctree`", "`lmtree` or `glmtree`"],
    )
    for family in FAMILIES:
        table, *others = (trial(family, 2000, seed, modifier=2) for seed in range(6))
        formula = formula_of(family, "arm + age")
        grow = partial(ctreemi.ctree, formula, family=family)
        ours = seconds(partial(grow, table), [partial(grow, other) for other in others])
        calls = [
            f"{SOURCE} model_ctree({formula}, data, '{family}', minbucket = 30, minsplit = 60)"
        ]
        if family == "gaussian":
            calls.append(f"lmtree({formula}, data)")
        elif family != "cox":
            calls.append(f"glmtree({formula}, data, family = {family})")
        peers = [in_r(call, table)["seconds"] for call in calls]
        cells = [f"{duration(peer, 2)}, {ratio(peer, ours)}" for peer in peers]
        row(family, grow(table).n_leaves, duration(ours), *[*cells, ""][:2])


def large() -> None:
    heading(
        "n = 100,000, 10 terms, M = 30",
        ["Family", "Imputing", "`ctree_mi`", "Its coefficients", "Stack/M"],
    )
    for family in FAMILIES:
        table = trial(family, 100_000, 0, modifier=1, holes="MCAR")
        rng = np.random.default_rng(1)
        table = table.assign(**{f"t{j}": rng.normal(size=len(table)) for j in range(8)})
        table["age"] = table["age"].mask(rng.random(len(table)) < 0.1)
        formula = formula_of(family, " + ".join(["arm", "age", *(f"t{j}" for j in range(8))]))
        made = []
        times = [
            seconds(lambda t=table, m=made: m.append(ctreemi.impute(t, by="arm", seed=0)), (), 1)
        ]
        options = {"family": family, "parm": "arm"}
        grow = partial(ctreemi.ctree_mi, formula, made[0], **options)
        times.append(seconds(lambda g=grow, m=made: m.append(g()), (), 0.1))
        times.append(seconds(lambda m=made: m[-1].coefficients, (), 0.001))
        stacked = partial(ctreemi.ctree_stacked, formula, made[0], verbose=False, **options)
        row(family, *(duration(one, 2) for one in [*times, seconds(stacked, (), 0.1)]))


if __name__ == "__main__":
    # Steep holes are now and then taken for a skipped question. The default's result still counts.
    warnings.simplefilter("ignore", ctreemi.SkippedWarning)
    run_sections(agreement, level, recovery, speed, large)
