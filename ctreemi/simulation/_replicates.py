"""Running replicates: their seeds, and the rows that each gives."""

import copy
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.parallel import single_threaded_blas
from ctreemi._data.tables import column_array
from ctreemi.simulation import _defaults as defaults

Row = tuple[str, int, str, str, float | None, str | None]

_IN_STEP = 10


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
        text = json.dumps([self.seed, condition, replicate, method])
        # The first 128 bits, as the words into which NumPy would slowly cut that number.
        words = np.frombuffer(hashlib.sha256(text.encode()).digest(), ">u4", 4)[::-1]
        return np.random.Generator(np.random.PCG64(words.astype(np.uint32)))

    def data(self, condition: str, replicate: int) -> Any:
        return self.generate(_levels(condition).copy(), self.stream(condition, replicate))

    def analyse(self, data: Any, condition: str, replicate: int, method: str) -> Any:
        """Run one method on a copy of the data, so that no other sees what it changes."""
        analyse = self.methods[method]
        if defaults.is_default(analyse):
            return analyse(data, None)
        try:
            data = _own_copy(data)
        except Exception:  # as for a generator or a connection: the same stream draws it anew
            data = self.data(condition, replicate)
        return analyse(data, self.stream(condition, replicate, method))

    def in_step(self, condition: str) -> int:
        """How many replicates pass through each stage together.

        Small ones then find the stage's code in the cache. Users' functions keep their order.
        """
        is_ours = self.generate is defaults.generate
        is_ours = is_ours and all(map(defaults.is_default, self.methods.values()))
        return _IN_STEP if is_ours and defaults.is_small(_levels(condition)) else 1

    def run(self, batch: Batch) -> tuple[int, list[Row]]:
        condition, replicates, count = *batch, self.in_step(batch.condition)
        rows: list[list[Row]] = [[] for _ in replicates]
        with single_threaded_blas:
            runs = map(partial(self._stages, condition), replicates, rows)
            while together := list(itertools.islice(runs, count)):
                for _ in itertools.zip_longest(*together):
                    pass
        return len(replicates), list(itertools.chain(*rows))

    def _stages(self, condition: str, replicate: int, rows: list[Row]) -> Iterator[None]:
        """Add a replicate's rows, with a pause after each stage."""
        # A failure is a result. Drawing again would hide the data sets that a method cannot take.
        try:
            data = self.data(condition, replicate)
        except Exception as error:
            rows += [(condition, replicate, name, "", None, _text(error)) for name in self.methods]
            return
        yield
        found: Any
        for name, analyse in self.methods.items():
            try:
                if defaults.is_default(analyse):
                    found = yield from defaults.in_stages(analyse.args[0], data)
                else:
                    found = self.analyse(data, condition, replicate, name)
                named = found if hasattr(found, "items") else {"value": found}
                values = {str(measure): float(value) for measure, value in named.items()}
                if not values:
                    raise ValueError("The analysis returned no measure.")
            except Exception as error:
                rows.append((condition, replicate, name, "", None, _text(error)))
            else:
                rows += [(condition, replicate, name, *pair, None) for pair in values.items()]

    def functions(self) -> dict[str, Callable[..., Any]]:
        """By the names that a message gives them."""
        methods = {f"method {name!r}": self.methods[name] for name in sorted(self.methods, key=str)}
        return {"generate": self.generate, **methods}


def condition_key(condition: Mapping[str, Any]) -> str:
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in condition.items()}
    for name, level in plain.items():
        if level is not None and not isinstance(level, str | int | float):
            raise ValueError(f"The levels of {name!r} must be numbers or text, not {level!r}.")
    return json.dumps(plain, sort_keys=True)


@lru_cache(maxsize=1024)
def _levels(condition: str) -> dict[str, Any]:
    levels: dict[str, Any] = json.loads(condition)
    return levels


def _text(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _own_copy(data: Any) -> Any:
    """A deep copy that includes lists and arrays in a frame's cells, which pandas's own shares."""
    copies: dict[int, Any] = {}
    own = copy.deepcopy(data, copies)
    for table in [one for one in copies.values() if isinstance(one, pd.DataFrame | pd.Series)]:
        frame = table.to_frame() if isinstance(table, pd.Series) else table
        for position in range(frame.shape[1]):
            cells = column_array(frame, position)
            if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
                cells[:] = copy.deepcopy(cells, copies)
    return own
