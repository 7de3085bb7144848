"""Imputing for model trees, and confirming them: benchmarks/run model_inference [section ...]"""

import numpy as np
import pandas as pd
from harness import heading, row, run_sections
from model_trees import FAMILIES, formula_of, trial

import ctreemi
from ctreemi.simulation import Split, draw_sample, draw_table


def stump(family: str, variable: str) -> ctreemi.Tree:
    """It cuts this variable near 0, and has the others as candidates."""
    table = trial(family, 3000, 0, modifier=4)
    table = table.rename(columns={"x3": variable, variable: "x3"})
    return ctreemi.ctree(formula_of(family), table, family=family, parm="arm", maxdepth=1)


def confirmation(runs: int = 300) -> None:
    cases = {
        "Prognostic": ("x2", {}),
        "and holes on y": ("x1", {"holes": "on y"}),
        "Modifier": ("x3", {"modifier": 1.5}),
        "and MCAR holes": ("x3", {"modifier": 1.5, "holes": "MCAR"}),
    }
    heading(f"The share of {runs} splits confirmed, n 600, 30% treated", ["Family", *cases])
    for family in FAMILIES:
        shares = []
        for variable, options in cases.values():
            tree = stump(family, variable)
            tables = (trial(family, 600, seed + 1, treated=0.3, **options) for seed in range(runs))
            shares.append(
                np.mean([bool(ctreemi.confirm(tree, t, 3, seed=1).confirmed) for t in tables])
            )
        row(family, *(f"{share:.3f}" for share in shares))


def clusters(runs: int = 300) -> None:
    first = draw_table(Split("x1", 0, -2.0, 2.0), 1000, 1, treated=0.5, seed=0)
    tree = ctreemi.ctree("y ~ arm | x1", first, parm="arm", maxdepth=1)
    heading(
        f"Whole clusters in one arm, no modifier, {runs} runs",
        ["Clusters", "x1 of a", "Confirmed", "Covered"],
    )
    for count, level in [(10, "row"), (20, "cluster"), (40, "cluster")]:
        options = {"clusters": count, "between": float(level == "cluster"), "baseline": {"x1": 1}}
        tables = (draw_sample(0.0, 600, 1, **options, seed=seed) for seed in range(runs))
        splits = pd.concat(
            ctreemi.confirm(tree, [t.assign(arm=t["cluster"] % 2)], cluster="cluster").splits
            for t in tables
        ).query("testable")
        covered = splits["lower"] * splits["upper"] < 0
        row(count, level, f"{splits['confirmed'].mean():.3f}", f"{covered.mean():.3f}")


def attenuation(runs: int = 20) -> None:
    def gap(table: pd.DataFrame) -> float:
        sides = table.groupby(table["x1"] > 0)
        low, high = (np.polyfit(own["arm"], own["y"], 1)[0] for _, own in sides)
        return high - low

    patterns = [["y"], ["x3"], ["arm"], ["x1"], ["y", "x3", "arm", "x1"]]
    heading(
        "The share of a difference in effect that is kept (and with by=None)",
        ["Modifier", *map(", ".join, patterns)],
    )
    for modifier in ("two-valued", "a cut in a number"):
        shares = np.zeros((len(patterns), 2))
        for seed in range(runs):
            table = draw_table(
                Split("x1", 0, -1.0, 1.0),
                1500,
                3,
                treated=0.4,
                baseline={"x2": 1, "x3": 0.5},
                seed=seed,
            )
            if modifier == "two-valued":
                table["x1"] = 1.0 * (table["x1"] > 0)
            for k, columns in enumerate(patterns):
                holed = ctreemi.ampute(table, 0.3, columns=columns, seed=seed)
                for j, settings in enumerate([None, {"by": None}]):
                    tree = ctreemi.ctree_mi(
                        "y ~ arm + x3 | .", holed, 3, parm="arm", imputation=settings, seed=seed
                    )
                    shares[k, j] += np.mean([*map(gap, tree.info.imputations)]) / gap(table) / runs
        row(modifier, *(f"{ours:.2f} ({plain:.2f})" for ours, plain in shares))


def step_table(seed: int, n: int, treated: float | None) -> pd.DataFrame:
    """The mean, or the arm's effect, steps from -1 to 1."""
    step = Split("x1", 0, -1.0, 1.0)
    return draw_table(step, n, 3, correlation=0, treated=treated, baseline={"x2": 0.5}, seed=seed)


def estimates(runs: int = 150) -> None:
    header = ["Leaves", "Holes in", "They depend on", "Share of the gap kept", "Covered"]
    title = (
        f"confirm's leaves in {runs} tables of 1,000 rows, with 30% holes (and the pooled columns)"
    )
    heading(title, header)
    for name, formula, columns, cause in [
        ("Means", "y ~ .", ["y"], "x2"),
        ("Means, imputed beforehand", "y ~ .", ["y"], "x2"),
        ("Means, imputed beforehand; the tree lacks x2", "y ~ x1", ["y"], "x2"),
        ("Effects", "y ~ arm | .", ["y"], "x2"),
        ("Effects", "y ~ arm | .", ["arm"], "y"),
        ("Effects", "y ~ arm | .", ["y", "arm", "x1"], "x2"),
    ]:
        treated, parm = (0.5, "arm") if name == "Effects" else (None, None)
        tree = ctreemi.ctree(formula, step_table(runs, 50_000, treated), parm=parm, maxdepth=1)
        found = []
        for seed in range(runs):
            table = step_table(seed, 1000, treated)
            table = ctreemi.ampute(table, 0.3, "mar", columns=columns, causes=[cause], seed=seed)
            data = ctreemi.impute(table, 5, seed=seed) if "beforehand" in name else table
            leaves = ctreemi.confirm(tree, data, 5, seed=seed).leaves
            found.append([gap_and_coverage(leaves, way) for way in ("", "_pooled")])
        texts = (f"{ours:.2f} ({pooled:.2f})" for ours, pooled in np.mean(found, axis=0).T)
        row(name, ", ".join(columns), cause, *texts)


def gap_and_coverage(leaves: pd.DataFrame, way: str) -> tuple[float, float]:
    covered = (leaves[f"lower{way}"] < [-1, 1]) & (leaves[f"upper{way}"] > [-1, 1])
    return np.ptp(leaves[f"estimate{way}"]) / 2, covered.mean()


if __name__ == "__main__":
    run_sections(attenuation, confirmation, clusters, estimates)
