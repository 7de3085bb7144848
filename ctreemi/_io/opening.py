"""Clear errors for a file that is absent or damaged."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ctreemi._base.writing import PathLike

Found = TypeVar("Found")


def existing_file(path: PathLike) -> Path:
    if not (file := Path(path)).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return file


def parsed(file: Path, read: Callable[[], Found]) -> Found:
    try:
        return read()
    except (ImportError, MemoryError, Warning):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"Cannot read {file}: {error}") from error
