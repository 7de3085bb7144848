"""What `simulate` generates and fits, unless it is given functions of your own."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ctreemi._base.checks import suggestion
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import column_names
from ctreemi._fit.calibrated import ctree_mi
from ctreemi._fit.ctree import ctree
from ctreemi._fit.stack_m import ctree_stacked
from ctreemi._impute.chained import impute
from ctreemi._tree.tree import Tree
from ctreemi.simulation._amputation import ampute
from ctreemi.simulation._truth import Split, Truth, draw_table, score_tree

FACTORS: dict[str, Any] = {
    "n": 500,
    "p": 6,
    "effect": 1.0,
    "correlation": 0.3,
    "mixed": False,
    "outcome": "numeric",
    "rate": 0.3,
    "mechanism": "mcar",
    "m": 30,
}


@dataclass
class Sample:
    """One replicate's data. Its imputations are made once, for all its copies."""

    truth: Truth
    formula: str
    complete: pd.DataFrame
    data: pd.DataFrame  # with holes
    test: pd.DataFrame  # other complete rows
    m: int
    seed: int

    def __deepcopy__(self, copies: dict[int, Any]) -> Self:
        own = copy.copy(self)
        for name in ("imputations", "_original"):
            vars(own).pop(name, None)
        vars(own).update(copy.deepcopy(vars(own), copies), _original=self)
        return own

    @cached_property
    def imputations(self) -> Imputations:
        if original := vars(self).get("_original"):
            shared: Imputations = original.imputations
            return copy.deepcopy(shared)
        survival = ("y", "event") if "event" in column_names(self.data) else None
        # Every simulated hole hides a value, however sharp the mechanism.
        return impute(
            self.data, self.m, only_if=False, survival=survival, seed=self.seed, progress=False
        )


def generate(condition: Mapping[str, Any], rng: np.random.Generator) -> Sample:
    """The true tree splits x1 at 0, and then x2 on the right; an `effect` of 0 has no split.

    The last predictor and the outcome have no holes, and under "mar" they cause the others'. With
    `mixed`, x4, x9 and so on are nominal.

    Parameters
    ----------
    condition
        Some factors' levels. The other factors keep their defaults.
    rng
        The source of all its randomness.

    Returns
    -------
    Sample
        The table with and without holes, its true tree, and fresh rows to test on.

    Examples
    --------
    >>> import numpy as np
    >>> len(ctreemi.simulation.generate({"n": 100}, np.random.default_rng(1)).data)
    100
    """
    for name in condition:
        if name not in FACTORS:
            raise ValueError(
                f"The default generate has no factor {name!r}.{suggestion(name, FACTORS)}"
            )
    given = FACTORS | dict(condition)
    n, p, effect = given["n"], given["p"], given["effect"]
    truth = Split("x1", 0, 0.0, Split("x2", 0, effect, 2 * effect)) if effect else 0.0
    names = [f"x{j + 1}" for j in range(p)]
    both = draw_table(
        truth,
        2 * n,
        p,
        correlation=given["correlation"],
        nominal=names[3::5] if given["mixed"] else [],
        outcome=given["outcome"],
        seed=rng,
    )
    complete = both.iloc[:n]
    data = ampute(complete, given["rate"], given["mechanism"], columns=names[:-1], seed=rng)
    formula = "Surv(y, event) ~ ." if given["outcome"] == "survival" else "y ~ ."
    return Sample(
        truth, formula, complete, data, both.iloc[n:], given["m"], int(rng.integers(2**63))
    )


_FITS: dict[str, Callable[[Sample], Tree]] = {
    "calibrated": lambda s: ctree_mi(s.formula, s.imputations),
    "stacked": lambda s: ctree_stacked(s.formula, s.imputations, verbose=False),
    "uncorrected": lambda s: ctree_stacked(s.formula, s.imputations, prune=False),
    "single": lambda s: ctree(s.formula, s.imputations[0]),
    "listwise": lambda s: ctree(s.formula, s.data.dropna()),
    "surrogates": lambda s: ctree(s.formula, s.data, maxsurrogate=3),
    "search": lambda s: ctree(s.formula, s.data, missing="search"),
    "before deletion": lambda s: ctree(s.formula, s.complete),
}


def fit_tree(method: str, sample: Sample) -> Tree:
    return _FITS[method](sample)


def _analyse(method: str, sample: Sample, rng: np.random.Generator) -> dict[str, float]:
    return score_tree(fit_tree(method, sample), sample.truth, sample.test)


METHODS = {method: partial(_analyse, method) for method in _FITS}
