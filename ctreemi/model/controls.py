"""The settings of a fit, under partykit's names."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from ctreemi.checks import flag, number, one_of, suggestion, whole_number


class Controls(NamedTuple):
    teststat: str = "quadratic"
    splitstat: str = "quadratic"
    testtype: str = "bonferroni"
    alpha: float = 0.05
    minsplit: int = 20
    minbucket: int = 7
    minprob: float = 0.01
    maxdepth: int | None = None
    splittry: int = 2
    intersplit: bool = False
    missing: str = "majority"


def _limit(name: str, value: Any) -> int | None:
    return None if value is None or value == float("inf") else whole_number(name, value, 0)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "teststat": partial(one_of, choices=("quadratic", "maximum")),
    "splitstat": partial(one_of, choices=("quadratic", "maximum")),
    "testtype": partial(one_of, choices=("bonferroni", "univariate")),
    "alpha": partial(number, least=0, most=1),
    "minsplit": partial(whole_number, least=0),
    "minbucket": partial(whole_number, least=0),
    "minprob": partial(number, least=0, most=1),
    "maxdepth": _limit,
    "splittry": partial(whole_number, least=1),
    "intersplit": flag,
    "missing": partial(one_of, choices=("majority",)),
}


def read_controls(options: Mapping[str, Any]) -> Controls:
    for name in options:
        if name not in _CHECKS:
            raise TypeError(f"There is no control named {name!r}.{suggestion(name, _CHECKS)}")
    return Controls(**{name: _CHECKS[name](name, value) for name, value in options.items()})
