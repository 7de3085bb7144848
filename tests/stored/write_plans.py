"""Wrote plans-2/ with release 0.2.0: saved imputations, and what that release made of each."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ctreemi

FOLDER = Path(__file__).parent / "plans-2"


def with_holes(table, rng, names, share=0.2):
    return table.assign(
        **{name: table[name].mask(rng.random(len(table)) < share) for name in names}
    )


def cases():
    rng, n = np.random.default_rng(0), 60
    x, z = rng.normal(size=(2, n)).round(2)
    full = pd.DataFrame({"x": x, "z": z, "y": (x + z + rng.normal(size=n)).round(2)})
    full["g"] = pd.Categorical(["rare", *rng.choice(list("abc"), n - 1)], [*"abc", "none", "rare"])
    full["o"] = pd.Categorical(rng.integers(4, size=n), ordered=True)
    table = with_holes(full, rng, "xy")
    ids = table.assign(id=range(n), note=[f"note {i}" for i in range(n)], one=7.0, empty=np.nan)
    yield "ids", ctreemi.impute(with_holes(ids, rng, ["one"]), 2, seed=1, order=["y"])
    times = table.assign(time=np.exp(z).round(1), died=(rng.random(n) < 0.6) * 1.0)
    times = with_holes(times, rng, ["time"])
    yield "survival", ctreemi.impute(times, 2, seed=1, survival=("time", "died"))
    twins = table.assign(x2=2 * table["x"], z2=3 * z)
    yield "twins", ctreemi.impute(twins, 2, seed=1, method="norm", predictors={"g": ["z", "x"]})
    options = {"method": {"o": None}, "delta": {"z": 1}, "bounds": {"x": (-1, 1)}, "donors": 3}
    where = {"x": np.arange(n) < 30}
    yield (
        "where",
        ctreemi.impute(with_holes(table, rng, "o"), 2, 12, seed=1, where=where, **options),
    )
    noise = pd.DataFrame(rng.normal(size=(24, 14)).round(2)).add_prefix("v")
    yield "wide", ctreemi.impute(table[:24].join(noise), 2, seed=1, outcome="y")
    yield "no chains", ctreemi.impute(ids, 3, seed=1).first(2)


def new_rows(imputations):
    """Some of their own rows, with holes in every column."""
    rows = imputations.data[:12]
    return rows.mask(np.add.outer(np.arange(12), np.arange(rows.shape[1])) % 3 == 0)


def results(imputations):
    new = ctreemi.impute_new(imputations, new_rows(imputations), outcome="y")
    found = {
        "new rows": [json.loads(one.to_json(orient="values", double_precision=8)) for one in new]
    }
    if hasattr(imputations, "events"):
        found["events"] = imputations.events.to_numpy().tolist()
        found["predictors"] = imputations.predictors
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", ctreemi.IncompleteWarning)
    FOLDER.mkdir()
    expected = {}
    for name, imputations in cases():
        path = FOLDER / f"{name.replace(' ', '-')}.ctreemi"
        imputations.save(path)
        expected[path.stem] = results(ctreemi.load(path))
    (FOLDER / "results.json").write_text(json.dumps(expected), encoding="utf-8")
