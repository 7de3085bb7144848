"""Timing, peak memory, running R, and keeping the results."""

import csv
import json
import os
import pickle
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent
RESULTS = HERE / "results"
# With one of these in the environment, a script does only part of its work.
SHORTCUTS = {"CASES", "CALLS", "RUNS"}

_tables: list[tuple[str, list[Sequence[object]]]] = []  # the running section's titles and rows


def seconds(
    call: Callable[[], Any], decoys: Sequence[Callable[[], Any]] = (), patience: float = 5
) -> float:
    """The median time of the calls that fit in a tenth of `patience`, or of four if they fit in
    all of it. The first, if there are more, only warms up.

    A processor learns the branches of a small job that it repeats. Decoys, the same job on other
    data, run untimed between the calls to prevent that.
    """
    times: list[float] = []
    began = time.perf_counter()
    while (spent := time.perf_counter() - began) < patience / 10 or (
        len(times) < 4 and spent < patience
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        for decoy in decoys if times[-1] < 0.05 else ():
            decoy()
    return statistics.median(times[1:] or times)


def chosen(things: dict, variable: str) -> dict:
    """Those whose names match the pattern in an environment variable."""
    return {name: v for name, v in things.items() if re.search(os.environ.get(variable, ""), name)}


def in_r(
    code: str, table: pd.DataFrame, timeout: float | None = None, setup: str = ""
) -> dict[str, Any]:
    """Time an R expression on the table `data`, as `seconds` does. See peer.R for the result.

    `setup` runs once before it, untimed.
    """
    factors = {
        name: {"levels": list(map(str, column.cat.categories)), "ordered": column.cat.ordered}
        for name, column in table.items()
        if column.dtype == "category"
    }
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "data.csv"), index=False, na_rep="NA")
        Path(folder, "job.json").write_text(
            json.dumps({"code": code, "setup": setup, "factors": factors}), encoding="utf-8"
        )
        rscript = os.environ.get("RSCRIPT", "Rscript")
        command = [rscript, str(HERE / "peer.R"), folder]
        subprocess.run(command, check=True, stdout=sys.stderr, timeout=timeout)
        return json.loads(Path(folder, "result.json").read_text(encoding="utf-8"))


def extra_megabytes(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    """How far one call raises the resident memory of a fresh process (Linux only)."""
    job = pickle.dumps((function, arguments, keywords))
    done = subprocess.run(
        [sys.executable, str(HERE / "harness.py")], input=job, capture_output=True, check=True
    )
    return float(done.stdout)


def megabytes(field: str) -> float:
    return (
        int(Path("/proc/self/status").read_text(encoding="utf-8").split(field + ":")[1].split()[0])
        / 1024
    )


def _measure_memory() -> None:
    import ctypes

    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")
    before = megabytes("VmRSS")
    function(*arguments, **keywords)
    print(megabytes("VmHWM") - before)


def duration(time_taken: float, digits: int = 3) -> str:
    rounded = float(f"{time_taken:.{digits}g}")
    return f"{rounded:g} s" if rounded >= 1 else f"{rounded * 1000:g} ms"


def ratio(peer: float, ours: float) -> str:
    return f"{peer / ours:,.{0 if peer > 10 * ours else 1}f}x"


def heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    _tables.append((title, []))
    row(*columns)
    _print_row(["---"] * len(columns))


def row(*cells: object) -> None:
    _tables[-1][1].append(cells)
    _print_row(cells)


def _print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def run_sections(*sections: Callable[[], None]) -> None:
    """Run the sections that the command line names, or all, and keep each one's tables."""
    from ctreemi._core import kernels

    setting = f"{platform.machine()}, Python {platform.python_version()}, {kernels.__name__}"
    print(setting)
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        _tables.clear()
        by_name[name]()
        if SHORTCUTS.isdisjoint(os.environ):
            _write_tables(RESULTS / Path(sys.argv[0]).stem, name, setting)


def _write_tables(folder: Path, section: str, setting: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (title, rows) in enumerate(_tables, 1):
        name = section if number == 1 else f"{section}-{number}"
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            file.write(f"# {title}\n# {setting}\n")
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    _measure_memory()
