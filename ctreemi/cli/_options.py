"""From the options as they were typed to the library's arguments."""

import contextlib
import json
import math
import re
from argparse import Namespace
from typing import Any


def names_in(formula: str) -> list[str]:
    """All that may be a column's name."""
    return [*re.findall("`([^`]+)`", formula), *re.findall(r"[\w.]+", formula)]


def given_options(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def imputation_settings(options: Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "derived": _by_column(options.derived, "--derived takes COLUMN=FORMULA"),
        "only_if": _by_column(options.only_if, "--only-if takes COLUMN=CONDITION"),
        "by": options.by,
    }
    if options.impute_all and options.only_if:
        raise ValueError("--impute-all takes every column to apply everywhere: drop --only-if.")
    given = {name: value for name, value in settings.items() if value}
    return given | {"only_if": False} if options.impute_all else given


def _by_column(entries: list[str], usage: str) -> dict[str, str | None]:
    texts = {}
    for given in entries:
        name, equals, text = given.partition("=")
        if not equals or text.startswith("=") or name.endswith(("!", "<", ">")):
            raise ValueError(f"{usage}, not {given!r}.")
        texts[name.strip().strip("`")] = text.strip() or None
    return texts


def name_and_value(given: str, flag: str = "--control") -> tuple[str, Any]:
    name, equals, text = given.partition("=")
    if not equals:
        raise ValueError(f"{flag} takes NAME=VALUE, not {given!r}.")
    constants = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf}
    if text.lower() in constants:
        return name, constants[text.lower()]
    with contextlib.suppress(ValueError):
        return name, json.loads(text)
    with contextlib.suppress(ValueError):
        return name, float(text)  # such as .05, which JSON lacks
    return name, text
