"""How cost grows with the rows, and how near the kernels are to the machine's limits:
benchmarks/run scaling [section ...]
"""

import itertools
from functools import partial

import numpy as np
from harness import duration, extra_megabytes, heading, row, run_sections, seconds
from workload import complete_table, with_holes

import ctreemi

ROWS = [10_000, 100_000, 1_000_000]


def with_growth(values: list[float], texts: list[str]) -> str:
    factors = [f" ({later / earlier:.1f}x)" for earlier, later in itertools.pairwise(values)]
    return ", ".join(text + factor for text, factor in zip(texts, ["", *factors], strict=True))


def rows() -> None:
    sizes = ", ".join(f"{n:,}" for n in ROWS)
    heading(f"p = 10, M = 5, and n = {sizes}", ["Call", "Time", "Extra MB", "Leaves"])
    found: dict[str, list[tuple[float, float, object]]] = {}
    for n in ROWS:
        table = with_holes(complete_table(n, 10))
        impute = partial(ctreemi.impute, table, 5, seed=1, progress=False)
        imputed = impute()
        stacked = partial(ctreemi.ctree_stacked, "y ~ .", imputed, verbose=False)
        for name, call in {
            "`impute`": impute,
            "`ctree`": partial(ctreemi.ctree, "y ~ .", table),
            "`ctree_stacked`": stacked,
            "`ctree_stacked`, to depth 3": partial(stacked, maxdepth=3),
            "`ctree_mi`": partial(ctreemi.ctree_mi, "y ~ .", imputed),
            "`ctree_mi`, to depth 3": partial(ctreemi.ctree_mi, "y ~ .", imputed, maxdepth=3),
            "`predict`": partial(stacked(maxdepth=3).predict, table),
        }.items():
            leaves = call().n_leaves if "ctree" in name else ""
            found.setdefault(name, []).append((seconds(call), extra_megabytes(call), leaves))
    for name, results in found.items():
        times, memory, leaves = map(list, zip(*results, strict=True))
        row(
            name,
            with_growth(times, list(map(duration, times))),
            ", ".join(f"{megabytes:.1f}" for megabytes in memory),
            ", ".join(map(str, leaves)).strip(", "),
        )


def machine() -> None:
    heading("Beside the machine", ["Call", "Least work", "Rate", "Share of the limit"])
    long, square = np.ones((2, 50_000_000)), np.ones((2, 1500, 1500))
    limits = {
        "GB": long.nbytes / seconds(partial(np.dot, *long)),
        "Gflop": 2 * 1500**3 / seconds(partial(np.matmul, *square)),
    }
    row("NumPy's `dot` of long vectors", "", f"{limits['GB'] / 1e9:.0f} GB/s", "")
    row("NumPy's product of matrices", "", f"{limits['Gflop'] / 1e9:.0f} Gflop/s", "")

    def compare(name: str, call: partial, work: float, unit: str) -> None:
        rate = work / seconds(call)
        shown = f"{work / 1e9:.2g} {unit}", f"{rate / 1e9:.1f} {unit}/s"
        row(name, *shown, f"{rate / limits[unit]:.0%}")

    n, p = 2_000_000, 20
    table = complete_table(n, p, levels=0)
    root = partial(ctreemi.ctree, "y ~ .", table, alpha=0)
    compare("The root's tests: each cell is read", root, 8 * n * (p + 1), "GB")
    tree = ctreemi.ctree("y ~ .", table, maxdepth=3)
    work = 8 * n * (tree.splits["variable"].nunique() + 1)
    compare("`predict`: the split columns and the result", partial(tree.predict, table), work, "GB")
    impute = partial(ctreemi.impute, m=1, method="norm", progress=False)
    table = with_holes(table.iloc[: n // 2])
    work = 5 * (p + 1) * 8 * table.isna().sum().sum()
    compare("`impute`, p = 20: each hole's row, in each sweep", partial(impute, table), work, "GB")
    table = with_holes(complete_table(10_000, 200, levels=0))
    work = 5 * 201**2 * table.isna().sum().sum()
    compare("`impute`, p = 200: those rows' cross-products", partial(impute, table), work, "Gflop")


if __name__ == "__main__":
    run_sections(rows, machine)
