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
