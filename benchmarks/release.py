"""Time the jobs of jobs.py beside the last release: benchmarks/run release [section ...]

It is built from its commit, unless RELEASE names a folder that holds it. Set CALLS to a pattern, to
time only the jobs whose names match it.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from cases import CASES
from harness import HERE, chosen, duration, heading, row, run_sections, seconds
from jobs import JOBS
from workload import complete_table, with_holes

import ctreemi

VERSION, COMMIT = "0.2.0", "67763a8"
ROUNDS = 5
LONG = 1  # seconds, past which one round is enough


def last_release() -> Path:
    folder = Path(os.environ.get("RELEASE", HERE.parent / "build" / VERSION))
    if not folder.exists():
        source = f"git+{HERE.parent.resolve().as_uri()}@{COMMIT}"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, source], check=True)
    return folder


def timed(name: str, shared: str, **environment: str) -> float:
    command = [sys.executable, HERE / "jobs.py", name, shared]
    return float(subprocess.check_output(command, env=os.environ | environment))


def jobs() -> None:
    heading(f"Beside {VERSION}", ["Job", VERSION, "Now", "Ratio"])
    folder = str(last_release())
    for name in chosen(JOBS, "CALLS"):
        pairs: list[tuple[float, float]] = []
        with tempfile.TemporaryDirectory() as shared:
            while not pairs or (len(pairs) < ROUNDS and pairs[0][0] < LONG):
                pairs.append((timed(name, shared, PYTHONPATH=folder), timed(name, shared)))
        old, new = pd.DataFrame(pairs).median()
        row(name, duration(old), duration(new), f"{old / new:.2f}x")


def on_one_core(path: Path) -> pd.DataFrame:
    """pandas 3.1 reads a large file in threads, unless it is given one that is open."""
    with path.open("rb") as file:
        return pd.read_csv(file)


def reading() -> None:
    header = ["Table", "`read_table`", "`read_csv`, on one core", "Ratio", "On all cores", "Ratio"]
    heading("`read_table` on a clean CSV", header)
    sizes = [(1000, 10), (30_000, 10), (1_000_000, 10)]
    tables = {f"n {n:,}": with_holes(complete_table(n, p)) for n, p in sizes}
    tables |= {name: CASES[name].table() for name in ("p 2,000", "text")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table in tables.items():
            table.to_csv(path, index=False, float_format="%.5f")
            own = seconds(partial(ctreemi.read_table, path))
            peers = [seconds(partial(read, path)) for read in (on_one_core, pd.read_csv)]
            cells = (cell for peer in peers for cell in (duration(peer), f"{peer / own:.2f}x"))
            row(name, duration(own), *cells)


if __name__ == "__main__":
    run_sections(jobs, reading)
