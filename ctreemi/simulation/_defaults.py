"""What `simulate` generates and fits, unless it is given functions of your own."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np
import pandas as pd

from ctreemi._base.checks import ClusterWarning, is_number, one_of, suggestion, whole_number
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import EncodedTable, Table, as_names, column_names
from ctreemi._fit.calibrated import ctree_mi
from ctreemi._fit.ctree import ctree
from ctreemi._fit.stack_m import ctree_stacked
from ctreemi._impute.interactions import impute_with_interactions
from ctreemi._tree.tree import Tree
from ctreemi.simulation._amputation import Amputation, ampute
from ctreemi.simulation._sampled import DESIGN_COLUMNS, draw_sample
from ctreemi.simulation._truth import Population, Split, Truth, predictor_names, score_tree

_MOST_SMALL_CELLS = 100_000  # in all of a replicate's imputations
FACTORS: dict[str, Any] = {
    "n": 500,
    "p": 6,
    "effect": 1.0,
    "correlation": 0.3,
    "mixed": False,
    "outcome": "numeric",
    "rate": 0.3,
    "mechanism": "mcar",
    "holes": "predictors",
    "m": 30,
    "clusters": 0,
    "imbalance": 0.5,
    "icc": 0.2,
    "slope": 0.0,
    "level": "mixed",
    "strata": 0,
    "informative": 0.0,
    "treated": 0.0,
    "prognosis": 1.0,
}
_FAMILIES = {
    "numeric": "gaussian",
    "skewed": "gaussian",
    "binary": "binomial",
    "count": "poisson",
    "survival": "cox",
}
# The shares of x1, x2, ... in turn that lie between clusters.
_BETWEEN: dict[str, list[float]] = {"row": [0], "cluster": [1], "mixed": [0, 1, 0.5]}


@dataclass
class Sample:
    """One replicate's data. Its imputations are made once, for all its copies.

    Parameters
    ----------
    truth : Split or float
        The true tree.
    formula : str
        What the methods fit.
    complete, data, test : pandas.DataFrame
        The table before deletion; the same with holes; and other complete rows.
    m, seed : int
        How many imputations to make, and from which seed.
    design : dict, optional
        The columns that hold the design, by the keywords of `impute` and `ctree_mi`.
    model : dict, optional
        For a trial, `family` and `parm`.

    Examples
    --------
    >>> from ctreemi.simulation import Sample, draw_table
    >>> table = draw_table(0.0, 100, 3, seed=1)
    >>> holes = ctreemi.ampute(table, 0.2, columns=["x1"], seed=1)
    >>> Sample(0.0, "y ~ .", table, holes, table, m=5, seed=1).imputations.m
    5
    """

    truth: Truth
    formula: str
    complete: pd.DataFrame
    data: pd.DataFrame  # with holes
    test: pd.DataFrame  # other complete rows
    m: int
    seed: int
    # The columns that hold the design, by the keywords of `impute` and `ctree_mi`.
    design: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)  # for a trial, `family` and `parm`

    def __deepcopy__(self, copies: dict[int, Any]) -> Self:
        own = copy.copy(self)
        for name in ("imputations", "_original"):
            vars(own).pop(name, None)
        vars(own).update(copy.deepcopy(vars(own), copies), _original=self)
        return own

    @cached_property
    def imputations(self) -> Imputations:
        """The imputations of `data`."""
        if original := vars(self).get("_original"):
            shared: Imputations = original.imputations
            return copy.deepcopy(shared)
        data = vars(self)["data"]
        names = data.names if isinstance(data, EncodedTable) else column_names(data)
        survival = ("y", "event") if "event" in names else None
        # Every simulated hole hides a value, however sharp the mechanism.
        options = {"only_if": False, "survival": survival, "progress": False, **self.design}
        if terms := as_names(self.model.get("parm", ())):
            options["outcome"] = "y"
        return impute_with_interactions(data, terms, self.m, self.seed, options)


def _frame_when_read(name: str) -> property:
    """A drawn table stays encoded until it is asked for. From then on, its frame is the table."""

    def read(sample: Sample) -> Table:
        held = vars(sample)
        if isinstance(held[name], EncodedTable):
            held[name] = held[name].to_frame()
        return held[name]

    def write(sample: Sample, table: Table) -> None:
        vars(sample)[name] = table

    return property(read, write, doc=f"The table `{name}`, as a frame.")


for _name in ("complete", "data", "test"):
    setattr(Sample, _name, _frame_when_read(_name))


def generate(condition: Mapping[str, Any], rng: np.random.Generator) -> Sample:
    """The true tree splits x1 at 0, and then x2 on the right; an `effect` of 0 has no split.

    The last predictor and the outcome have no holes, and under "mar" they cause the others'. With
    `mixed`, x4, x9 and so on are nominal. `clusters`, `strata` and `informative` give it a design,
    as in `draw_sample`. With `treated` it is a trial, and the true tree is of the arm's effect.
    docs/simulation.md lists the factors.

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
    for name, level in condition.items():
        if name not in FACTORS:
            raise ValueError(
                f"The default generate has no factor {name!r}.{suggestion(name, FACTORS)}"
            )
        if not isinstance(level, Hashable):
            raise ValueError(f"The factor {name!r} needs one level, not {level!r}.")
    return _planned(**condition).draw(rng)


class _Tables(NamedTuple):
    complete: Table
    data: Table
    test: Table
    design: dict[str, str]


class _Condition:
    """All that one condition's replicates share."""

    def __init__(self, **levels: Any) -> None:
        self._given = given = FACTORS | levels
        effect, names = given["effect"], predictor_names(given["p"])
        self._n = whole_number("n", given["n"], 1)
        self._truth = Split("x1", 0, 0.0, Split("x2", 0, effect, 2 * effect)) if effect else 0.0
        kinds = {name: given[name] for name in ("p", "correlation", "outcome")}
        kinds["nominal"] = names[3::5] if given["mixed"] else []
        self._formula = "Surv(y, event) ~ ." if given["outcome"] == "survival" else "y ~ ."
        self._model = {}
        if given["treated"]:
            family = _FAMILIES[one_of("A trial's outcome", given["outcome"], _FAMILIES)]
            self._model = {"family": family, "parm": "arm"}
            self._formula = self._formula.replace("~", "~ arm |")
            slope = given["prognosis"] / max(len(names) // 3, 1) ** 0.5
            kinds |= {"treated": given["treated"], "baseline": dict.fromkeys(names[2::3], slope)}
        self._kinds, self._sampling = kinds, _sampling(given, names)
        self._population = Population(self._truth, **kinds)
        holes = one_of("holes", given["holes"], ("predictors", "outcome", "clusters"))
        if holes == "clusters" and not given["clusters"]:
            raise ValueError("holes='clusters' needs the factor clusters.")
        self._lost = ["y"] if holes == "outcome" else names[:-1]

    def draw(self, rng: np.random.Generator) -> Sample:
        complete, data, test, design = self._by_design(rng) if self._sampling else self._simple(rng)
        formula = " - ".join([self._formula, *design.values()])
        m, seed = self._given["m"], int(rng.integers(2**63))
        return Sample(self._truth, formula, complete, data, test, m, seed, design, {**self._model})

    def _simple(self, rng: np.random.Generator) -> _Tables:
        both = self._population.draw(2 * self._n, rng)
        complete, test = both.on_rows(slice(self._n)), both.on_rows(slice(self._n, None))
        return _Tables(complete, self._amputation.applied_to(complete, rng), test, {})

    @cached_property
    def _amputation(self) -> Amputation:
        rate, mechanism = self._given["rate"], self._given["mechanism"]
        return Amputation(self._population.names, rate, mechanism, self._lost)

    def _by_design(self, rng: np.random.Generator) -> _Tables:
        given, keywords = self._given, self._sampling | self._kinds
        complete = draw_sample(self._truth, self._n, **keywords, seed=rng)
        # Predictions are for the population, so these rows have equal chances.
        keywords["informative"] = 0
        test = draw_sample(self._truth, self._n, **keywords, seed=rng)
        design = {key: name for key, name in DESIGN_COLUMNS.items() if name in complete}
        causes = None
        if str(given["mechanism"]).lower() == "mar":
            causes = [name for name in complete if name not in (*self._lost, *design.values())]
        data = ampute(
            complete,
            given["rate"],
            given["mechanism"],
            columns=self._lost,
            causes=causes,
            cluster="cluster" if given["holes"] == "clusters" else None,
            seed=rng,
        )
        return _Tables(complete, data, test, design)


_planned = lru_cache(maxsize=256, typed=True)(_Condition)


def _sampling(given: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """The keywords of `draw_sample`; none for a simple random sample."""
    sampling = {key: given[key] for key in ("clusters", "strata", "informative") if given[key]}
    if given["clusters"]:
        shares = itertools.cycle(_BETWEEN[one_of("level", given["level"], _BETWEEN)])
        sampling |= {key: given[key] for key in ("imbalance", "icc", "slope")}
        sampling["between"] = dict(zip(names, shares, strict=False))
    return sampling


_FITS: dict[str, Callable[[Sample], Tree]] = {
    "calibrated": lambda s: ctree_mi(s.formula, s.imputations, **s.design, **s.model),
    "stacked": lambda s: ctree_stacked(s.formula, s.imputations, verbose=False, **s.model),
    "uncorrected": lambda s: ctree_stacked(s.formula, s.imputations, prune=False, **s.model),
    "single": lambda s: ctree(s.formula, s.imputations[0], **s.model),
    "listwise": lambda s: ctree(s.formula, s.data.dropna(), **s.model),
    "surrogates": lambda s: ctree(s.formula, s.data, maxsurrogate=3, **s.model),
    "search": lambda s: ctree(s.formula, s.data, missing="search", **s.model),
    "before deletion": lambda s: ctree(s.formula, s.complete, **s.model),
}
_IMPUTING = ("calibrated", "stacked", "uncorrected", "single")


def fit_tree(method: str, sample: Sample) -> Tree:
    if not sample.design:
        return _FITS[method](sample)
    # The other methods have no way to use a design, and the study is there to show the harm.
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):
        return _FITS[method](sample)


def _score(tree: Tree, sample: Sample) -> dict[str, float]:
    return score_tree(tree, sample.truth, vars(sample)["test"])


def _analyse(method: str, sample: Sample, rng: object) -> dict[str, float]:
    return _score(fit_tree(method, sample), sample)


def in_stages(method: str, sample: Sample) -> Generator[None, None, dict[str, float]]:
    """The same analysis, with a pause after imputing and after growing."""
    if method in _IMPUTING:
        _ = sample.imputations
        yield
    tree = fit_tree(method, sample)
    yield
    return _score(tree, sample)


def is_small(condition: Mapping[str, Any]) -> bool:
    """Whether several of its replicates take little time and memory."""
    sizes = [condition.get(name, FACTORS[name]) for name in ("n", "p", "m")]
    return all(map(is_number, sizes)) and math.prod(sizes) <= _MOST_SMALL_CELLS


METHODS = {method: partial(_analyse, method) for method in _FITS}


def is_default(analyse: Callable[..., Any]) -> "TypeGuard[partial[Any]]":
    """Those methods change no data and draw no random numbers. Another process has equal ones."""
    return isinstance(analyse, partial) and analyse.func is _analyse
