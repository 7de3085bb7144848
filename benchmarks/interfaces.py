"""What the command line and the estimators add: benchmarks/run interfaces [section ...]"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import duration, heading, row, run_sections, seconds
from workload import complete_table, with_holes

import ctreemi
from ctreemi.sklearn import CTreeRegressor


def in_python(*arguments: str) -> float:
    command = [sys.executable, "-P", *arguments]
    return seconds(partial(subprocess.run, command, check=True, capture_output=True))


def compare(name: str, base: float, own: float) -> None:
    row(name, duration(base), duration(own), f"{own - base:+.2f} s, {own / base - 1:+.0%}")


def overhead() -> None:
    heading("Interfaces", ["Case", "Baseline", "Ours", "Added"])
    complete = complete_table(1_000_000, 10)
    table = with_holes(complete).assign(y=complete["y"])
    with tempfile.TemporaryDirectory() as folder:
        air, large = str(Path(folder, "air.csv")), str(Path(folder, "large.csv"))
        ctreemi.datasets.airquality().to_csv(air, index=False)
        table.to_csv(large, index=False, float_format="%.5f")
        fit = ["-m", "ctreemi", "fit"]
        own = in_python(*fit, air, "-f", "Ozone ~ .")
        compare(
            "`ctreemi fit` on airquality, beside importing pandas",
            in_python("-c", "import pandas"),
            own,
        )
        script = (
            "import ctreemi, pandas, sys\n"
            "print(ctreemi.ctree_mi('y ~ .', pandas.read_csv(sys.argv[1]), 5))"
        )
        own = in_python(*fit, large, "-f", "y ~ .", "-m", "5")
        compare(
            "`ctreemi fit`, 1,000,000 rows, M = 5, beside `read_csv` and `ctree_mi`",
            in_python("-c", script, large),
            own,
        )
    x, y = table.drop(columns="y"), table["y"]
    for method, function in [
        ("calibrated", partial(ctreemi.ctree_mi, m=5)),
        ("ctree", ctreemi.ctree),
    ]:
        base, own = (
            seconds(partial(function, "y ~ .", table)),
            seconds(partial(CTreeRegressor(method, m=5).fit, x, y)),
        )
        compare(f'`CTreeRegressor("{method}")`, the same rows, beside the function', base, own)


if __name__ == "__main__":
    run_sections(overhead)
