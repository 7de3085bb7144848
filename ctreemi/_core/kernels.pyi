from collections.abc import Callable, Sequence
from enum import IntEnum, IntFlag
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Records: TypeAlias = NDArray[Any]
_Seeds: TypeAlias = NDArray[np.uint64]
_Column: TypeAlias = tuple[Any, _Floats, NDArray[np.intp] | None, _Floats | None]

CHECK: np.dtype[Any]
ENTRY: np.dtype[Any]
NODE: np.dtype[Any]
PLACED: np.dtype[Any]
SURROGATE: np.dtype[Any]
TEST: np.dtype[Any]
VERDICT: np.dtype[Any]
WEIGHT_DOUBT: float

def grow(
    predictors: Sequence[_Column],
    outcomes: Sequence[_Column],
    n: int,
    m: int,
    weights: _Floats | None,
    controls: Any,
    auxiliaries: Sequence[_Column] | None = None,
    extras: tuple[int, Sequence[str], _Floats | None, NDArray[np.int32] | None] | None = None,
) -> tuple[
    _Records, NDArray[np.int32], _Records, _Records, _Records | None, _Records, int, float
]: ...
def prune(nodes: _Records, keep: NDArray[np.bool_]) -> _Records: ...
def multiple_imputation_df(k: float, m: float, riv: float) -> float: ...
def prune_stack_m(
    nodes: _Records, tests: _Records, m: float, alpha: float
) -> tuple[_Records, _Records, int, int]: ...
def chi_square_p_values(statistics: _Floats, df: _Floats, tests: _Floats) -> _Floats: ...
def find_leaves(structure: Any, values: dict[int, _Floats], n: int) -> NDArray[Any]: ...
def compact(
    copies: Sequence[NDArray[Any]] | NDArray[Any],
    n: int,
    known_holes: NDArray[np.bool_] | None = None,
) -> tuple[_Floats, NDArray[np.intp], _Floats]: ...

class ObservedRows:
    root_weights: _Floats
    def __init__(
        self,
        predictors: Sequence[_Column],
        outcomes: Sequence[_Column],
        auxiliaries: Sequence[_Column],
        n: int,
        m: int,
    ) -> None: ...
    def after_split(self, rows: NDArray[np.intp], weights: _Floats, v: int) -> _Floats: ...

class Policy(IntEnum):
    MAJORITY = 0
    RANDOM = 1
    SEARCH = 2
    DISTRIBUTE = 3
    SMALLRESIDUAL = 4

class Event(IntFlag):
    COLLINEAR = 1
    EXACT_FIT = 2
    SEPARATION = 4
    NOT_CONVERGED = 8

class Chains:
    def __init__(self, fields: Sequence[Any], steps: Sequence[Any], n: int) -> None: ...
    def run(
        self,
        chains: Sequence[int],
        seeds: _Seeds,
        fills: Sequence[_Floats],
        traces: _Floats,
        report: Callable[[int], None],
    ) -> NDArray[np.uint8]: ...
    def run_on_new(
        self,
        chains: Sequence[int],
        seeds: _Seeds,
        fills: Sequence[_Floats],
        new_values: Sequence[_Floats],
        keys: _Seeds,
        new_fills: Sequence[_Floats],
        sweeps: int,
        report: Callable[[int], None],
    ) -> None: ...
