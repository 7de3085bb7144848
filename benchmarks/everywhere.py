"""Every public call, on tables far from the workload: benchmarks/run everywhere [section ...]

Set CASES or CALLS to a pattern, to time only those whose names match it.
"""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from cases import CASES, Case
from harness import chosen, duration, heading, in_r, ratio, row, run_sections, seconds
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from workload import as_numbers

import ctreemi
from ctreemi import alternatives, diagnostics, plots
from ctreemi.sklearn import CTreeClassifier, CTreeRegressor, MICEImputer

PATIENCE = 40  # seconds


def command(*arguments: object) -> None:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "ctreemi", *map(str, arguments)], capture_output=True
    )
    if done.returncode:
        raise (RuntimeError if b"Traceback" in done.stderr else ValueError)(done.stderr.decode())


def calls(case: Case, folder: Path) -> dict[str, Callable[[], object]]:
    table, m, control = case.table(), case.m, case.control or {}
    imputed = ctreemi.impute(table, m, seed=1, progress=False)
    tree, frames = ctreemi.ctree_mi("y ~ .", imputed, **control), list(imputed)
    x, y, numbers = table.drop(columns="y"), table["y"], as_numbers(table)
    classes = y.dtype == "category"
    nominal = [i for i, dtype in enumerate(x.dtypes) if dtype.kind == "O"]
    from_arrays = {"nominal": nominal, "classes": classes, **control}
    estimator = (CTreeClassifier if classes else CTreeRegressor)(m=m, control=control).fit(x, y)
    csv, long, saved, kept = (folder / name for name in ("t.csv", "l.parquet", "t.ctreemi", "kept"))
    ctreemi.write_table(table, csv)
    ctreemi.write_imputations(imputed, long)
    tree.save(saved)
    imputed.save(kept)
    settings = [f"--control={name}={value}" for name, value in control.items()]

    def fresh() -> ctreemi.Tree:
        return ctreemi.Tree(tree.structure, tree.info)  # without the summaries that it has cached

    return {
        "`ctree`": partial(ctreemi.ctree, "y ~ .", table, **control),
        "`ctree_stacked`": partial(
            ctreemi.ctree_stacked, "y ~ .", imputed, verbose=False, **control
        ),
        "`ctree_mi`, on imputations": partial(ctreemi.ctree_mi, "y ~ .", imputed, **control),
        "`impute`": partial(ctreemi.impute, table, m, seed=1, progress=False),
        "`ctree_mi`, imputing": partial(ctreemi.ctree_mi, "y ~ .", table, m, seed=1, **control),
        "`arrays.ctree_mi`": partial(
            ctreemi.arrays.ctree_mi, numbers[:, :-1], numbers[:, -1], m, **from_arrays
        ),
        "Estimator `fit`": partial(estimator.fit, x, y),
        "Command `fit`": partial(command, "fit", csv, "-f", "y ~ .", "-m", m, *settings),
        "`predict`": partial(tree.predict, table),
        "`predict(imputer=)`": partial(tree.predict, table, imputed),
        "Estimator `predict`": partial(estimator.predict, x),
        "Command `predict`": partial(command, "predict", saved, csv),
        "`MICEImputer`": partial(MICEImputer(random_state=0).fit_transform, x),
        "`print`, `node_table`": lambda: [(str(one), one.node_table()) for one in [fresh()]],
        "`splits`, `tests`, `report`": lambda: (tree.splits, tree.tests, tree.report()),
        "The four exports": lambda: (
            tree.to_rules(), tree.to_sql(), tree.to_python(), tree.to_graphviz()
        ),
        "`variable_importance`": partial(tree.variable_importance, table),
        "`confirm`, on imputations": partial(ctreemi.confirm, tree, imputed),
        "`discover_confirm`": partial(ctreemi.discover_confirm, "y ~ .", table, m, **control),
        "`stability`, 2 replicates": partial(ctreemi.stability, "y ~ .", table, 2, m=m, **control),
        "`imp[0]`": lambda: imputed[0],
        "`from_frames`": partial(ctreemi.Imputations.from_frames, frames, table),
        "`Tree.save`, `load`": lambda: (fresh().save(saved), ctreemi.load(saved)),
        "`Imputations.save`, `load`": lambda: (imputed.save(kept), ctreemi.load(kept)),
        "`read_table`, CSV": partial(ctreemi.read_table, csv),
        "`write_table`, CSV": partial(ctreemi.write_table, table, folder / "new.csv"),
        "`read_imputations`, Parquet": partial(ctreemi.read_imputations, long),
        "`write_imputations`, Parquet": partial(ctreemi.write_imputations, imputed, long),
        "`quickpred`": partial(ctreemi.quickpred, table),
        "`patterns`": partial(diagnostics.patterns, table),
        "`hole_predictors`": partial(diagnostics.hole_predictors, table),
        "`little_test`": partial(diagnostics.little_test, table),
        "The checks of chains": lambda: (
            diagnostics.convergence(imputed),
            diagnostics.distributions(imputed),
            diagnostics.missing_information(imputed),
        ),
        "`ampute`, MAR": partial(ctreemi.ampute, frames[0], 0.3, "mar", causes=["y"]),
        "`alternatives.fill`": partial(alternatives.fill, table),
        "`plot`": lambda: plt.close(fresh().plot(folder / "tree.pdf")),
        "`plots.distributions`": lambda: plt.close(plots.distributions(imputed, folder / "d.pdf")),
        "`write_report`": partial(ctreemi.write_report, tree, folder / "report.html", imputed),
    }  # fmt: skip


def timed(call: Callable[[], object]) -> str:
    def give_up(*_: object) -> None:
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        return duration(seconds(call, patience=1), digits=2)
    except KeyboardInterrupt:
        return f"over {PATIENCE} s"
    except ValueError as error:
        print(error, file=sys.stderr)
        return "refused"
    finally:
        signal.alarm(0)


def time_calls(cases: dict[str, Case], calls: Callable[[Case, Path], dict]) -> None:
    times: dict[str, list[str]] = {}
    for title, case in chosen(cases, "CASES").items():
        with tempfile.TemporaryDirectory() as folder:
            for name, call in chosen(calls(case, Path(folder)), "CALLS").items():
                times.setdefault(name, []).append(timed(call))
                print(title, name, times[name][-1], sep=" | ", file=sys.stderr)
    heading("Every call", ["Call", *chosen(cases, "CASES")])
    for name, cells in times.items():
        row(name, *cells)


def every_call() -> None:
    time_calls(CASES, calls)


def against_r(code: str, table: pd.DataFrame, call: Callable[[], object]) -> str:
    text = {name: "category" for name, dtype in table.dtypes.items() if dtype.kind == "O"}
    try:
        peer = in_r(code, table.astype(text), timeout=PATIENCE)["seconds"]
    except subprocess.TimeoutExpired:
        return f"R: over {PATIENCE} s"
    except subprocess.CalledProcessError:
        return "R fails"
    return ratio(peer, seconds(call))


def against(peer: Callable[[], object], call: Callable[[], object]) -> str:
    return ratio(seconds(peer, patience=1), seconds(call, patience=1))


def beside_peers() -> None:
    names = ["partykit", "mice", "CART", "Its `predict`", "`read_csv`", "`to_csv`"]
    heading("The peer's time over ours", ["Case", *names])
    for title, case in chosen(CASES, "CASES").items():
        table, control = case.table(), case.control or {}
        fit = partial(ctreemi.ctree, "y ~ .", table, **control)
        tree, spelt = fit(), "".join(f", {name} = {value}" for name, value in control.items())
        x, y = as_numbers(table.iloc[:, :-1]), as_numbers(table[["y"]]).ravel()
        kind = DecisionTreeClassifier if "classes" in case.outcome else DecisionTreeRegressor
        cart = kind(max_leaf_nodes=max(tree.n_leaves, 2), min_samples_leaf=7)
        one_sweep = partial(ctreemi.impute, table, 1, 1, progress=False)
        with tempfile.TemporaryDirectory() as folder:
            csv = Path(folder, "table.csv")
            writing = against(
                partial(table.to_csv, csv, index=False), partial(ctreemi.write_table, table, csv)
            )
            row(
                title,
                against_r(f"ctree(y ~ ., data, majority = TRUE{spelt})", table, fit),
                against_r("mice(data, m = 1, maxit = 1, printFlag = FALSE)", table, one_sweep),
                against(partial(cart.fit, x, y), fit),
                against(partial(cart.predict, x), partial(tree.predict, table)),
                against(partial(pd.read_csv, csv), partial(ctreemi.read_table, csv)),
                writing,
            )


if __name__ == "__main__":
    plt.switch_backend("agg")
    run_sections(every_call, beside_peers)
