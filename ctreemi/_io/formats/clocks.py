"""How SPSS, Stata and SAS count time: a column's display format says what its numbers mean."""

import re
from typing import Any, NamedTuple

import numpy as np

from ctreemi._data.columns import Floats

_SECOND = 1_000_000  # microseconds, in which dates and durations are held here
_DAY = 86_400 * _SECOND
_FURTHEST = 9e18


class Clock(NamedTuple):
    origin: str | None  # None for a duration
    tick: int  # what 1 stands for
    unit: str = "us"  # of the tick: microseconds, or "M" for months

    def times(self, counts: Floats, name: str) -> Any:
        ticks = counts * self.tick
        if np.any(far := np.abs(ticks) > (_FURTHEST if self.unit == "us" else 1e6)):
            raise ValueError(f"Column {name!r} holds {counts[far][0]:g}, which is no date or time.")
        # A float has too few digits for microseconds since 1582, so the parts are taken apart.
        whole = np.floor(counts)
        step = 10 if self.origin else 1
        rest = np.round((counts - whole) * self.tick / step) * step
        spans = whole.astype(f"m8[{self.unit}]") * self.tick + rest.astype(f"m8[{self.unit}]")
        if self.origin is None:
            return spans
        return (np.datetime64(self.origin).astype(f"M8[{self.unit}]") + spans).astype("M8[us]")

    def counts(self, times: Any) -> Floats:
        """The inverse of `times`, where the clock can hold them."""
        spans = times.astype(f"{times.dtype.kind}8[{self.unit}]")
        if self.origin is not None:
            spans = spans - np.datetime64(self.origin).astype(spans.dtype)
        whole, rest = np.divmod(spans.astype(np.int64), self.tick)
        return np.where(np.isnat(times), np.nan, whole + rest / self.tick)

    def holds(self, times: Any) -> bool:
        """Exactly, and in whole ticks if those are days or longer."""
        if (times.dtype.kind == "m") != (self.origin is None):
            return False
        times = times[~np.isnat(times)]
        counts = self.counts(times)
        if (self.unit == "M" or self.tick == _DAY) and np.any(counts % 1):
            return False
        return bool(np.all(self.times(counts, "") == times))


_SAS_DATES = (
    "DATE|DAY|DOWNAME|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDA(TE|TX|Y)|WORDDAT[EX]|YEAR|YYMON"
    "|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|NLDATE[A-Z]*|EURDFD[DE]"
)
_SAS_MOMENTS = "DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|(E|B|IS)8601D[NTZX]|NLDATM[A-Z]*"
_SAS_TIMES = "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(E|B|IS)8601TM"
_WIDTH = r"\d*\.?\d*"

# The first pattern that matches counts.
_CLOCKS = {
    "spss": {
        rf"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH}": Clock("1582-10-14", _SECOND),
        rf"[DM]?TIME{_WIDTH}": Clock(None, _SECOND),
    },
    "stata": {
        r"%-?t[cC][HhMSsAaPm:._]+": Clock(None, 1000),
        r"%-?t[cC].*": Clock("1960-01-01", 1000),
        r"%-?t?d.*": Clock("1960-01-01", _DAY),
        r"%-?tm.*": Clock("1960-01-01", 1, "M"),
        r"%-?tq.*": Clock("1960-01-01", 3, "M"),
        r"%-?th.*": Clock("1960-01-01", 6, "M"),
    },
    "sas": {
        rf"({_SAS_MOMENTS}){_WIDTH}": Clock("1960-01-01", _SECOND),
        rf"({_SAS_DATES}){_WIDTH}": Clock("1960-01-01", _DAY),
        rf"({_SAS_TIMES}){_WIDTH}": Clock(None, _SECOND),
    },
}


def clock_of(program: str, display: str | None) -> Clock | None:
    """None if the format is not one of time."""
    for pattern, clock in _CLOCKS[program].items():
        if re.fullmatch(pattern, display or ""):
            return clock
    return None
