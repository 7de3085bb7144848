"""Checks of arguments, and the warnings that the package gives."""

import difflib
import importlib
import inspect
import numbers
import warnings
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from pathlib import Path
from traceback import walk_stack
from typing import Any, TypeVar

import numpy as np

Choice = TypeVar("Choice")
in_command_line = ContextVar("in_command_line", default=False)


class CtreemiWarning(UserWarning):
    """The base of this package's warnings.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", ctreemi.CtreemiWarning)
    """


class IncompleteWarning(CtreemiWarning):
    """Some holes were not imputed.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", ctreemi.IncompleteWarning)
    """


class ConvergenceWarning(CtreemiWarning):
    """Some imputations still depend on their random start.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", ctreemi.ConvergenceWarning)
    """


class SkippedWarning(CtreemiWarning):
    """A column was taken not to apply in a group of rows that never has it.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", ctreemi.SkippedWarning)
    """


class SingleTableWarning(CtreemiWarning):
    """A method for several imputations was given one table.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", ctreemi.SingleTableWarning)
    """


class ClusterWarning(CtreemiWarning):
    """The fit ignores a design, or a column that seems to group the rows into clusters.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", ctreemi.ClusterWarning)
    """


class ReadingWarning(CtreemiWarning):
    """Part of a file or of new rows was left out, or was read by a guess.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", ctreemi.ReadingWarning)
    """


def warn(message: str, category: type[CtreemiWarning]) -> None:
    """Warn from the first line of the caller's own code."""
    package = Path(__file__).parents[1]
    level = 1
    for frame, _ in walk_stack(inspect.currentframe()):
        if not Path(frame.f_code.co_filename).is_relative_to(package):
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)


def holds_inf(column: object) -> ValueError:
    return ValueError(f"Column {column!r} holds inf. Correct it, or mark it as missing.")


def suggestion(given: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" if a known name is close, and else nothing."""
    by_spelling = {str(name).lower(): name for name in known}
    close = difflib.get_close_matches(str(given).lower(), by_spelling, n=1)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def option(name: str) -> str:
    """An option as the user must type it: a keyword in Python, or a flag in the command line."""
    return "--" + name.replace("_", "-") if in_command_line.get() else f"the option {name}"


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def one_of(name: str, value: Any, choices: Collection[Choice]) -> Choice:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise ValueError(
        f"{name} must be one of {listing(choices, 20)}, not {value!r}.{suggestion(value, choices)}"
    )


def flag(name: str, value: Any) -> bool:
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r}.")


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, numbers.Real)) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    if is_number(value) and least <= value <= most and value == int(value):
        return int(value)
    raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def number(name: str, value: Any, least: float, most: float) -> float:
    if is_number(value) and least <= value <= most:
        return float(value)
    raise ValueError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


def proportion(name: str, value: Any) -> float:
    if is_number(value) and 0 < value < 1:
        return float(value)
    raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In the ctreemi folder, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
