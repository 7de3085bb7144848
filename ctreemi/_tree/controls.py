"""The settings of a fit, under partykit's names."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ctreemi._base.checks import flag, number, one_of, suggestion, whole_number
from ctreemi._data.sampling import ARGUMENTS

POLICIES = ("majority", "random", "search", "distribute", "smallresidual")
_TEST_TYPES = ("bonferroni", "univariate", "montecarlo", "teststatistic")


class Controls(NamedTuple):
    teststat: str = "quadratic"
    splitstat: str = "quadratic"
    testtype: str | tuple[str, ...] = "bonferroni"
    alpha: float = 0.05
    mincriterion: float | None = None  # kept only for testtype="teststatistic"
    nresample: int = 9999
    splittest: bool = False
    minsplit: int = 20
    minbucket: int = 7
    minprob: float = 0.01
    maxdepth: int | None = None
    maxvar: int | None = None
    mtry: int | None = None
    splittry: int = 2
    intersplit: bool = False
    multiway: bool = False
    missing: str | Mapping[Any, str] = "majority"
    maxsurrogate: int = 0
    numsurrogate: bool = False
    mincatsize: int = 0
    nodesize: int | None = None
    priors: Any = None
    scores: Mapping[Any, Any] | None = None
    ytrafo: Any = None

    @property
    def policies(self) -> set[str]:
        return {self.missing} if isinstance(self.missing, str) else set(self.missing.values())

    @property
    def draws_at_random(self) -> bool:
        if self.mtry or self.nodesize or "montecarlo" in self.testtype:
            return True
        return self.missing != "majority" and "random" in self.policies


def _limit(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None or value == float("inf") else whole_number(name, value, least)


def _test_type(name: str, value: Any) -> str | tuple[str, ...]:
    if isinstance(value, list | tuple) and set(value) == {"bonferroni", "montecarlo"}:
        return ("montecarlo", "bonferroni")
    return one_of(name, value, _TEST_TYPES)


def _policies(name: str, value: Any) -> str | dict[Any, str]:
    if isinstance(value, Mapping):
        return {key: one_of(f"{name}[{key!r}]", one, POLICIES) for key, one in value.items()}
    return one_of(name, value, POLICIES)


def _as_given(name: str, value: Any) -> Any:
    """For a control that is checked against the columns."""
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "teststat": partial(one_of, choices=("quadratic", "maximum")),
    "splitstat": partial(one_of, choices=("quadratic", "maximum", "gini", "entropy")),
    "testtype": _test_type,
    "alpha": partial(number, least=0, most=1),
    "mincriterion": partial(number, least=0, most=float("inf")),
    "nresample": partial(whole_number, least=1),
    "splittest": flag,
    "minsplit": partial(whole_number, least=0),
    "minbucket": partial(whole_number, least=0),
    "minprob": partial(number, least=0, most=1),
    "maxdepth": partial(_limit, least=0),
    "stump": flag,
    "maxvar": _limit,
    "mtry": _limit,
    "splittry": partial(whole_number, least=1),
    "intersplit": flag,
    "multiway": flag,
    "missing": _policies,
    "maxsurrogate": partial(whole_number, least=0),
    "numsurrogate": flag,
    "mincatsize": partial(whole_number, least=0),
    "nodesize": partial(_limit, least=2),
    "priors": _as_given,
    "scores": _as_given,
    "ytrafo": _as_given,
}
_DEFAULTS = Controls()
_PLAIN = {bool, int, float, str, type(None)}


def read_controls(options: Mapping[str, Any]) -> Controls:
    if not options:
        return _DEFAULTS
    is_plain = _PLAIN.issuperset(map(type, options.values()))
    return _remembered(**options) if is_plain else _checked(**options)


def _checked(**options: Any) -> Controls:
    if "weights" in options:
        raise TypeError(
            "A tree on imputations takes no weights that count cases. For sampling weights, use "
            "ctree_mi(survey_weights=)."
        )
    for name in ARGUMENTS:
        if name in options:
            raise TypeError(
                f"Only the calibrated tree allows for a sampling design. Call ctree_mi with "
                f"{name}, for a table with or without holes."
            )
    for name in options:
        if name not in _CHECKS:
            raise TypeError(f"There is no control named {name!r}.{suggestion(name, _CHECKS)}")
    values = {name: _CHECKS[name](name, value) for name, value in options.items()}
    if values.pop("stump", False):
        values["maxdepth"] = 1
    if values.get("testtype") == "teststatistic":
        if "mincriterion" not in values:
            raise ValueError(
                "testtype='teststatistic' needs mincriterion, the statistic to exceed."
            )
    elif "mincriterion" in values:
        if "alpha" in values:
            raise ValueError("mincriterion is 1 - alpha, so give only one of the two.")
        values["alpha"] = 1 - number("mincriterion", values.pop("mincriterion"), 0, 1)
    controls = Controls(**values)
    _refuse_conflicts(controls)
    return controls


_remembered = lru_cache(maxsize=64, typed=True)(_checked)


def _refuse_conflicts(controls: Controls) -> None:
    permutes = "montecarlo" in controls.testtype
    if controls.splittest and not (permutes or controls.testtype == "teststatistic"):
        raise ValueError(
            "splittest needs testtype='montecarlo': a maximally selected statistic has no "
            "chi-square distribution."
        )
    if controls.splittest and (controls.multiway or controls.splitstat in ("gini", "entropy")):
        raise ValueError("splittest needs a two-sample statistic: no multiway, gini or entropy.")
    if (permutes or controls.splittest) and (
        controls.mincatsize or controls.policies & {"search", "distribute"}
    ):
        raise ValueError(
            "Monte Carlo tests and splittest permute whole observed cases, so they cannot be used "
            "with mincatsize, or with the policies 'search' and 'distribute'."
        )
    if controls.multiway and controls.maxsurrogate:
        raise ValueError("A surrogate mimics two children, so maxsurrogate excludes multiway.")
