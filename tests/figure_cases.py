"""Trees of every kind and size, with long labels, for the tests of their figures."""

from functools import cache

import numpy as np
import pandas as pd

import ctreemi
from ctreemi._data.description import Description, describe

LABELS = {
    "a": "Serum bilirubin at the first visit (mg/dl)",
    "b": "Household income, in $ a week (or $ a month)",
    "c": "Ascites",
    "g": "Region of residence",
    "y": "Depressive symptoms at follow-up",
    "event": "Admitted to hospital",
    "time": "Days since randomisation",
}
REGIONS = ["North East", "Yorkshire and the Humber", "$\\x$", "West Midlands", "London", "Wales"]
FORMULAS = {
    "numbers": "y ~ a + b + c + g",
    "dates": "day ~ a + b + c + g",
    "zero or one": "event ~ a + b + c + g",
    "classes": "kind ~ a + b + c + g",
    "ordered": "grade ~ a + b + c + g",
    "several": "y + event ~ a + b + c + g",
    "survival": "Surv(time, event) ~ a + b + c + g",
    "effects": "event ~ arm | a + b + c + g",
    "lines": "y ~ dose | a + b + c + g",
}


@cache
def table(n=3000):
    rng = np.random.default_rng(1)
    a, b, dose, noise = rng.normal(size=(4, n))
    c, g, arm = rng.integers(2, size=n), rng.integers(6, size=n), rng.integers(3, size=n)
    signal = a + 0.7 * b + c + 0.8 * (g % 2)
    y = signal * (1 + 0.3 * dose) + noise
    frame = pd.DataFrame(
        {
            "a": a,
            "b": 500 + 100 * b,
            "c": c,
            "g": pd.Categorical.from_codes(g, REGIONS),
            "arm": pd.Categorical.from_codes(arm, ["placebo", "low dose", "high dose"]),
            "dose": dose,
            "y": y,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((200 * y).round(), "D"),
            "event": (0.2 * signal * (1 + arm) + noise > 0).astype(int),
            "kind": pd.qcut(y, 19, [f"diagnosis {k}" for k in range(19)]).astype(str),
            "grade": pd.qcut(y, 4, ["none", "mild", "moderate", "severe"]),
            "time": np.minimum(rng.exponential(900 * np.exp(-0.4 * signal)), 2000).round(),
        }
    )
    said = {name: Description(label=text) for name, text in LABELS.items()}
    said["c"] = said["c"]._replace(value_labels=((0, "absent"), (1, "present")))
    return describe(frame, said)


@cache
def _grown(kind):
    frame = table() if kind == "classes" else table().drop(columns="kind")
    return ctreemi.ctree(FORMULAS[kind], frame, alpha=1, minbucket=40, maxdepth=7)


def with_leaves(tree, n_leaves):
    """The splits of its largest nodes."""
    splits = tree.splits.sort_values("effective_n", ascending=False, kind="stable")
    return tree.prune(splits["node_id"].tolist()[n_leaves - 1 :])


def tree_of(kind, n_leaves):
    return with_leaves(_grown(kind), n_leaves)


def _with_holes():
    frame = table()[["y", "event", "time", "a", "b", "c", "g"]].head(900).copy()
    frame.loc[::7, "a"] = np.nan
    return frame.assign(site=np.arange(len(frame)) % 40)


def _clustered():
    formula = "y + event ~ a + b + c + g"
    return ctreemi.ctree_mi(formula, _with_holes(), m=3, seed=1, cluster="site", maxdepth=4)


def _does_not_apply():
    frame = table()[["y", "c", "a", "g"]].assign(a=lambda own: own["a"].where(own["c"] == 1))
    said = {"a": Description(label=LABELS["a"], only_if="c == 1")}
    return with_leaves(ctreemi.ctree("y ~ a + g", describe(frame, said)), 5)


def _many_levels():
    codes = np.arange(3000) % 40
    frame = pd.DataFrame({"job": [f"occupation {k}" for k in codes]})
    frame["kind"] = [f"class {k}" for k in codes // 4 * 4 + np.arange(3000) // 40 % 4]
    return ctreemi.ctree("kind ~ factor(job)", frame, maxdepth=2)


def _chain():
    x = np.repeat(np.arange(30), 10)
    frame = pd.DataFrame({"x": x, "y": 4.0**x})
    return ctreemi.ctree("y ~ x", frame, alpha=1)


def _fit(formula, n_leaves, **control):
    frame = table().drop(columns="kind")
    frame = frame.assign(entry=frame["time"] / 3 - 1, stay=pd.to_timedelta(frame["time"], "min"))
    return with_leaves(ctreemi.ctree(formula, frame, maxdepth=5, **control), n_leaves)


SPECIAL = {
    "clustered": _clustered,
    "does not apply": _does_not_apply,
    "many levels": _many_levels,
    "chain": _chain,
    "multiway": lambda: _fit("y ~ g + c", 4, multiway=True),
    "late entry": lambda: _fit("Surv(entry, time, event) ~ a + b", 3),
    "durations": lambda: _fit("stay ~ a + b", 4),
    "five outcomes": lambda: _fit("y + event + grade + day + dose ~ a + b + c", 12),
    "hazard ratios": lambda: _fit("Surv(time, event) ~ c | a + b", 4, alpha=1),
}
