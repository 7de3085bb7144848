"""Running replicates: their seeds, and the rows that each gives."""

import ast
import hashlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi.parallel import single_threaded_blas

Row = tuple[str, int, str, str, float | None, str | None]


class Batch(NamedTuple):
    condition: str  # as JSON, with its factors in order
    replicates: list[int]


class Experiment(NamedTuple):
    seed: int
    generate: Callable[..., Any]
    methods: Mapping[str, Callable[..., Any]]

    def stream(
        self, condition: str, replicate: int, method: str | None = None
    ) -> np.random.Generator:
        """The data's random numbers, or a method's. They depend on nothing but the arguments."""
        digest = hashlib.sha256(
            json.dumps([self.seed, condition, replicate, method]).encode()
        ).digest()
        return np.random.default_rng(int.from_bytes(digest[:16]))

    def data(self, condition: str, replicate: int) -> Any:
        return self.generate(json.loads(condition), self.stream(condition, replicate))

    def run(self, batch: Batch) -> tuple[int, list[Row]]:
        with single_threaded_blas:
            rows = [row for one in batch.replicates for row in self._rows(batch.condition, one)]
        return len(batch.replicates), rows

    def _rows(self, condition: str, replicate: int) -> Iterator[Row]:
        # A failure is a result. Drawing again would hide the data sets that a method cannot take.
        try:
            data = self.data(condition, replicate)
        except Exception as error:
            yield from (
                (condition, replicate, name, "", None, _text(error)) for name in self.methods
            )
            return
        for name, analyse in self.methods.items():
            own = data.copy() if isinstance(data, np.ndarray | pd.DataFrame) else data
            try:
                found = analyse(own, self.stream(condition, replicate, name))
                named = found if hasattr(found, "items") else {"value": found}
                values = {str(measure): float(value) for measure, value in named.items()}
                if not values:
                    raise ValueError("The analysis returned no measure.")
            except Exception as error:
                yield condition, replicate, name, "", None, _text(error)
            else:
                yield from ((condition, replicate, name, *pair, None) for pair in values.items())

    def fingerprint(self) -> dict[str, Any]:
        methods = {name: _describe(analyse) for name, analyse in self.methods.items()}
        return {"seed": self.seed, "generate": _describe(self.generate), "analyse": methods}


def condition_key(condition: Mapping[str, Any]) -> str:
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in condition.items()}
    for name, level in plain.items():
        if level is not None and not isinstance(level, str | int | float):
            raise ValueError(f"The levels of {name!r} must be numbers or text, not {level!r}.")
    return json.dumps(plain, sort_keys=True)


def _text(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _describe(function: Any) -> str:
    """A function's name and a digest of its code, whatever its comments and layout."""
    if isinstance(function, partial):
        given = [*function.args, *function.keywords, *function.keywords.values()]
        shown = (_describe(one) if callable(one) else repr(one) for one in given)
        return f"{_describe(function.func)}({', '.join(shown)})"
    name = getattr(function, "__qualname__", type(function).__qualname__)
    try:
        code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, TypeError, SyntaxError):  # it was typed at a prompt, or is compiled
        return name
    return f"{name} {hashlib.sha256(code.encode()).hexdigest()[:12]}"
