"""How often a leaf's 95% band, and its median's interval, hold the truth when there are holes.

Run: python benchmarks/survival_bands.py [replicates]
"""

import sys

import numpy as np
import pandas as pd

import ctreemi

N, M, RATES = 400, 10, (1.0, 0.3)  # the hazards where x is 0 and 1


def draw(rng: np.random.Generator, late: bool) -> pd.DataFrame:
    """x is missing more often for short follow-ups: about a third in all."""
    x = rng.integers(0, 2, N)
    start = rng.uniform(0, 1, N) * rng.integers(0, 2, N) * late
    life, followed = rng.exponential(1 / np.take(RATES, x)), rng.uniform(0, 10, N)
    spell = np.minimum(life, followed)
    is_hole = rng.random(N) < np.where(spell < 1, 0.45, 0.2)
    columns = {"start": start, "stop": start + spell, "event": life <= followed}
    return pd.DataFrame(columns | {"x": np.where(is_hole, np.nan, x)})


def coverage(tree: ctreemi.Tree) -> list[tuple[bool, bool]]:
    """For each leaf: of the band at the true median, and of the median's interval."""
    curves, found = tree.survival_curves(), []
    for leaf, rate in zip(tree.node_table().to_dict("records"), RATES, strict=True):
        median = np.log(2) / rate
        at = curves[(curves["node_id"] == leaf["node_id"]) & (curves["time"] <= median)].iloc[-1]
        found.append((at["lower"] <= 0.5 <= at["upper"], leaf["lower"] <= median <= leaf["upper"]))
    return found


def main(replicates: int) -> None:
    for late in (False, True):
        formula = f"Surv({'start, ' * late}stop, event) ~ x"
        found: dict[str, list[tuple[bool, bool]]] = {"calibrated": [], "Stack/M": []}
        for seed in range(replicates):
            tree = ctreemi.ctree_mi(formula, draw(np.random.default_rng(seed), late), M, seed=seed)
            assert tree.info.imputations is not None
            stacked = ctreemi.ctree_stacked(formula, tree.info.imputations, verbose=False)
            for own, one in zip(found.values(), (tree, stacked), strict=True):
                own += coverage(one) if one.n_leaves == 2 else []
        for name, own in found.items():
            band, median = np.mean(own, axis=0)
            print(f"{formula}, {name}: band {band:.3f}, median {median:.3f}, {len(own)} leaves")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
