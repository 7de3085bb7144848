"""Dates as ISO 8601, SAS, Stata, SPSS and Excel spell them."""

import datetime
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import option
from ctreemi._io.options import Reading

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for length in (3, 4, 9)
}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})\\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>[12]\d{3}|9999|\d\d)"
_DAY_NAMES = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = f"(?:(?:{_DAY_NAMES})[a-z]*,? )?"
_BEGINNING = re.compile(rf"\d|{_DAY_NAMES}|{_MONTH}", re.IGNORECASE)
_ZONE = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
_TIME = (
    r"(?:(?:[T:]|,? +)(?P<hour>\d\d?)(?P<minutes>:\d\d(?::\d\d(?:\.\d+)?)?)"
    rf" ?(?P<half>[AP]M)? ?(?P<zone>{_ZONE})?)?"
)
# Short forms with points or dashes must be padded, since 1.2.10 and 2024.1.2 are versions.
_LAYOUTS = (
    r"(?P<year>\d{4})([-/]|\.(?=\d\d\.\d\d))(?P<month>\d\d?)\2(?P<day>\d\d?)",
    rf"(?=\d+/|.*\d{{4}}|\d\d.\d\d)(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2{_YEAR}",
    rf"{_DAY}[-/ ]?{_MONTH}[-/ ,]*{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}[-/ ,]+{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
)
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    """Compiling them takes longer than reading a small file, which may have no dates."""
    return [re.compile(_WEEKDAY + layout + _TIME, re.IGNORECASE) for layout in _LAYOUTS]


def date_parts(text: str) -> dict[str, str] | None:
    if not _BEGINNING.match(text):
        return None
    for layout in _patterns():
        if found := layout.fullmatch(text):
            return found.groupdict("")
    return None


def as_dates(name: str, texts: Sequence[str], reading: Reading, notes: list[str]) -> Any:
    """The dates that the texts spell, or None unless all of them do."""
    if _are_iso(texts):
        readings = [_parsed(texts, set())]
    else:
        readings = _readings(name, texts, reading, notes)
    valid = [dates for dates in readings if not dates.hasnans]
    if len(valid) == 2 and not valid[0].equals(valid[1]):
        raise ValueError(
            f"Column {name!r} holds dates such as {texts[0]!r}, which could have the day or the "
            f"month first. Give {option('dayfirst')}, or {option('nominal')} if they are codes."
        )
    if readings and not valid:
        odd = min((np.flatnonzero(dates.isna()) for dates in readings), key=len)[0]
        notes.append(f"Column {name!r} stays text, since {texts[odd]!r} does not fit its dates.")
    return valid[0] if valid else None


def iso_dates_among(texts: Iterable[str]) -> Any:
    return _parsed(list(filter(_ISO.fullmatch, texts)), set()).dropna()


def _are_iso(texts: Sequence[str]) -> bool:
    """Many dates have few shapes, such as 0000-00-00, and each is matched once."""
    if not _ISO.fullmatch(texts[0]):
        return False
    shapes = "\n".join(texts).translate(_AS_ZEROS).split("\n")
    return len(shapes) == len(texts) and all(map(_ISO.fullmatch, set(shapes)))


def _readings(name: str, texts: Sequence[str], reading: Reading, notes: list[str]) -> list[Any]:
    """The dates under each order of day and month, with NaT for a text that does not fit."""
    if 2 * sum(date_parts(text) is not None for text in texts[:20]) <= len(texts[:20]):
        return []
    cells = [date_parts(text) for text in texts]
    dated = [parts for parts in cells if parts]
    if short := [parts for parts in dated if len(parts["year"]) == 2]:
        last = _last_year(name, {int(parts["year"]) for parts in short}, reading, notes)
        for parts in short:
            parts["year"] = str(last - (last - int(parts["year"])) % 100)
    zones = {parts["zone"] for parts in dated} - {""}
    # A time without a zone cannot be placed among times that have one.
    cells = [parts if parts and (parts["zone"] or not zones) else None for parts in cells]
    orders = (False, True) if reading.dayfirst is None else (reading.dayfirst,)
    return [
        _parsed([_iso(parts, dayfirst) if parts else "" for parts in cells], zones)
        for dayfirst in orders
    ]


def _parsed(texts: Sequence[str], zones: set[str]) -> Any:
    cells = np.array(texts, object)
    return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=len(zones) > 1, cache=False)


def _iso(parts: dict[str, str], dayfirst: bool) -> str:
    if "first" not in parts:
        day, month = parts["day"], _MONTHS.get(parts["month"].lower(), parts["month"])
    elif dayfirst:
        day, month = parts["first"], parts["second"]
    else:
        day, month = parts["second"], parts["first"]
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    zone = parts["zone"].upper().replace("UTC", "Z")
    return f"{parts['year']}-{month:0>2}-{day:0>2}T{hour:02}{parts['minutes'] or ':00'}{zone}"


def _last_year(name: str, years: set[int], reading: Reading, notes: list[str]) -> int:
    """Two-digit years lie in the past, provided that this also keeps them closest together."""
    if reading.last_year is not None:
        return reading.last_year
    now = datetime.date.today().year
    past = sorted(now - (now - year) % 100 for year in years)
    if np.diff(past).max(initial=0) > past[0] + 100 - past[-1]:
        raise ValueError(
            f"Column {name!r} holds two-digit years such as {past[0] % 100:02}, whose century is "
            f"unclear. Give {option('last_year')}, or {option('nominal')} if they are codes."
        )
    notes.append(
        f"The two-digit years of column {name!r} were read as {past[0]} to {past[-1]}. "
        f"For another century, give {option('last_year')}."
    )
    return now
