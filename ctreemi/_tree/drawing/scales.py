"""The range that every leaf's panel shares, and its ticks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctreemi._base.checks import require
from ctreemi._data.columns import Variable
from ctreemi._data.encoding import decode
from ctreemi._tree.drawing.style import with_minus

_SECONDS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}


class Tick(NamedTuple):
    value: float
    text: str


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: ArrayLike, **fields: Any) -> Self:
        finite = np.asarray(values)[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
        margin = 0.06 * (high - low) or 0.1 * abs(high) or 1
        return cls(low - margin, high + margin, **fields)

    def place(self, values: ArrayLike) -> Any:
        """From 0 to 1."""
        return np.clip((np.asarray(values) - self.low) / (self.high - self.low), 0, 1)

    def ticks(self, length: float, extent: Callable[[str], float]) -> list[Tick]:
        """As many as fit in this length, if each one's text takes its `extent`."""
        found: list[Tick] = []
        for ticks in self._choices():
            found = [one for one in ticks if self.low <= one.value <= self.high] or found
            spans = [self.span(one, length, extent(one.text)) for one in found]
            if len(found) > 1 and all(a[1] <= b[0] for a, b in pairwise(spans)):
                return found
        return found[-1:]

    def span(self, tick: Tick, length: float, extent: float) -> tuple[float, float]:
        """Of a tick's text, which is moved so as to stick out by little."""
        start = min(max(self.place(tick.value) * length - extent / 2, -2), length + 5 - extent)
        return start, start + extent

    def _choices(self) -> Iterator[list[Tick]]:
        """From many ticks to few."""
        for values in _round_numbers(self.low, self.high):
            yield [Tick(x, with_minus(f"{x:z.12g}")) for x in values]


class Percent(Scale):
    def _choices(self) -> Iterator[list[Tick]]:
        for values in _round_numbers(self.low, self.high):
            yield [Tick(x, f"{100 * x:z.6g}") for x in values]


class Ratios(Scale):
    """Its values are logarithms."""

    def _choices(self) -> Iterator[list[Tick]]:
        low, high = np.exp(np.clip([self.low, self.high], -30, 30))
        powers = 10.0 ** np.arange(-12, 13)
        choices = [np.outer(powers, [1, 2, 5]).ravel(), *(powers[::k] for k in (1, 2, 4, 12))]
        choices.insert(1, 2.0 ** np.arange(-2, 5, 2) if low > 0.1 and high < 50 else powers)
        for values in _round_numbers(low, high) if high / low < 5 else choices:
            yield [Tick(math.log(x), f"{x:g}") for x in values if x > 0]


class Durations(Scale):
    def _choices(self) -> Iterator[list[Tick]]:
        long_enough = (unit for unit, size in _SECONDS.items() if self.high - self.low > 2 * size)
        size = _SECONDS[unit := next(long_enough, "s")]
        for values in _round_numbers(self.low / size, self.high / size):
            yield [Tick(x * size, with_minus(f"{x:z.12g} {unit}")) for x in values]


@dataclass(frozen=True)
class Dates(Scale):
    offset: float = 0  # of the clock from UTC

    def _choices(self) -> Iterator[list[Tick]]:
        ends = (np.array([self.low, self.high]) + self.offset).astype("datetime64[s]")
        for unit in ("Y", "M", "D", "m", "s"):
            first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
            if last - first >= 2:
                break
        for count in (5, 4, 3, 2):
            steps = np.arange(first + 1, last + 1, max((last - first) // count, 1))
            dates = steps.astype(f"datetime64[{unit}]")
            seconds = dates.astype("datetime64[s]").astype(float) - self.offset
            yield [Tick(x, str(d).replace("T", " ")) for x, d in zip(seconds, dates, strict=True)]


def scale_of(variable: Variable, values: ArrayLike) -> Scale:
    if variable.kind != "date":
        return (Durations if variable.kind == "duration" else Scale).around(values)
    offset = pd.Timestamp(decode(variable, np.ravel(values)[:1])[0]).utcoffset()
    return Dates.around(values, offset=offset.total_seconds() if offset else 0)


def _round_numbers(low: float, high: float) -> Iterator[list[float]]:
    locator = require("matplotlib.ticker", "plot").MaxNLocator
    for count in (5, 4, 3, 2, 1):
        values = locator(count, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        yield values.tolist()
