from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Records: TypeAlias = NDArray[Any]
_Seeds: TypeAlias = NDArray[np.uint64]
_Column: TypeAlias = tuple[Any, _Floats, NDArray[np.intp] | None, _Floats | None]
_Sampling: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int32], _Floats | None]

ENTRY: np.dtype[Any]
NODE: np.dtype[Any]
PLACED: np.dtype[Any]
SURROGATE: np.dtype[Any]
TEST: np.dtype[Any]
VERDICT: np.dtype[Any]

class Grown(NamedTuple):
    nodes: _Records
    routes: NDArray[np.int32]
    surrogates: _Records
    tests: _Records
    members: _Records
    outcome_rank: int
    weight: float

class Corrected(NamedTuple):
    verdicts: _Records
    nodes: _Records
    n_splits_before: int
    n_splits_after: int

class Columns:
    n: int
    m: int
    count: int
    def __init__(self, sources: Sequence[_Column], n: int, m: int) -> None: ...

class Family(IntEnum):
    GAUSSIAN = 0
    BINOMIAL = 1
    POISSON = 2
    COX = 3

class TreeModel:
    def __init__(
        self, family: Family, columns: Columns, has_offset: bool, tested: Sequence[bool]
    ) -> None: ...

class Regression(NamedTuple):
    coefficients: _Floats
    covariance: _Floats
    residuals: _Floats
    scores: _Floats | None
    separated: bool

def fit_regression(
    family: Family,
    terms: _Floats,
    y: _Floats,
    offset: _Floats,
    weights: _Floats,
    times: _Floats | None = None,
    precision: float = 0,
    scores: bool = False,
) -> Regression: ...

class SelectorKind: ...

class TestSelector(SelectorKind):
    def __init__(self, model: TreeModel | None = None) -> None: ...

class CalibratedSelector(SelectorKind):
    def __init__(
        self,
        auxiliaries: Columns,
        sampling: _Sampling | None = None,
        model: TreeModel | None = None,
    ) -> None: ...

class TreeGrower:
    def __init__(
        self,
        predictors: Columns,
        outcomes: Columns,
        controls: Any,
        selector: SelectorKind,
        policies: Sequence[str] | None = None,
        prior_factors: _Floats | None = None,
        blocks: NDArray[np.int32] | None = None,
        twins: dict[int, int] | None = None,
    ) -> None: ...
    def grow(self, weights: Sequence[_Floats | None], seeds: Sequence[int]) -> list[Grown]: ...
    def test_node(self, weights: _Floats | None = None, seed: int = 0) -> _Records: ...

def prune(nodes: _Records, keep: NDArray[np.bool_]) -> _Records: ...
def group_moments(
    group: NDArray[np.intp], h: _Floats, weights: _Floats | None, n_groups: int
) -> tuple[NDArray[np.int32], _Floats, _Floats, _Floats, _Floats, _Floats, _Floats]: ...
def falling_fit(values: _Floats, weights: _Floats) -> _Floats: ...
def cell_padding(text: memoryview, separator: int, quote: int) -> tuple[bool, bool]: ...
def lines_of(text: str) -> Iterator[str]: ...
def stripped(cells: list[str]) -> list[str]: ...
def without_simple_numbers(cells: Iterable[str]) -> list[str]: ...
def has_uneven_zeros(cells: Iterable[str]) -> bool: ...
def reaches_size(values: _Floats, size: float) -> bool: ...
def first_bits(seeds: NDArray[np.uint64]) -> NDArray[np.uint64]: ...
def multiple_imputation_df(k: float, m: float, riv: float) -> float: ...
def prune_stack_m(nodes: _Records, tests: _Records, m: float, alpha: float) -> Corrected: ...
def chi_square_p_values(statistics: _Floats, df: _Floats, tests: _Floats) -> _Floats: ...
@overload
def find_leaves(structure: Any, values: dict[int, _Floats], n: int) -> NDArray[Any]: ...
@overload
def find_leaves(
    structure: Any, values: dict[int, _Floats], n: int, use_defaults: bool
) -> NDArray[Any] | None: ...

N_SIDE_TERMS: int

class RowSharer:
    def __init__(
        self,
        structure: Any,
        models: dict[int, Any],
        sizes: _Floats,
        values: dict[int, _Floats],
        n: int,
    ) -> None: ...
    def parts(
        self,
        rows: NDArray[np.intp],
        twins: Sequence[int] = (),
        donors: NDArray[np.intp] | None = None,
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], _Floats]: ...
    def cells_read(self) -> NDArray[np.bool_]: ...

def standardise_terms(
    cells: _Floats, levels: NDArray[np.intp], centres: _Floats, scales: _Floats
) -> None: ...
def average_of_parts(
    rows: NDArray[np.intp], leaves: NDArray[np.intp], shares: _Floats, by_leaf: _Floats, n: int
) -> _Floats: ...
def compact(
    copies: Sequence[NDArray[Any]] | NDArray[Any],
    n: int,
    known_holes: NDArray[np.bool_] | None = None,
) -> tuple[_Floats, NDArray[np.intp], _Floats]: ...

class SplitScores(NamedTuple):
    rows: NDArray[np.int32]
    children: NDArray[np.int32]
    weights: _Floats
    residuals: _Floats
    n_sure: int
    doubt: float

class Follower:
    def __init__(
        self,
        nodes: _Records,
        routes: NDArray[np.int32],
        predictors: Columns,
        outcomes: Columns,
        auxiliaries: Columns,
        sampling: _Sampling | None = None,
        model: TreeModel | None = None,
    ) -> None: ...
    def leaf_weights(self, softness: float) -> list[_Records]: ...
    def node_weights(
        self, wanted: NDArray[np.uint8], outcome: int
    ) -> dict[int, tuple[NDArray[np.int32], _Floats]]: ...
    def is_in_two_stages(self, column: int) -> bool: ...
    def odds_of_holes(self, column: int) -> _Floats: ...
    def split_scores(self) -> list[list[SplitScores]]: ...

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

class Target(IntFlag):
    NUMBERS = 1
    TWO_LEVELS = 2
    ORDERED_LEVELS = 4
    NOMINAL_LEVELS = 8

class ImputationMethod(NamedTuple):
    name: str
    wording: str
    suits: int
    shifts_log_odds: bool

IMPUTATION_METHODS: dict[str, ImputationMethod]
FUNCTION_METHOD: ImputationMethod

class Operation(IntEnum):
    INPUT = 0
    CONSTANT = 1
    ABS = 2
    EXP = 3
    FLOOR = 4
    LOG = 5
    LOG10 = 6
    LOG1P = 7
    ROUND = 8
    SQRT = 9
    ADD = 10
    SUBTRACT = 11
    MULTIPLY = 12
    DIVIDE = 13
    POWER = 14
    EQUAL = 15
    UNEQUAL = 16
    BELOW = 17
    AT_MOST = 18
    ABOVE = 19
    AT_LEAST = 20
    BOTH = 21
    EITHER = 22
    LARGER = 23
    SMALLER = 24

class RowState(IntEnum):
    CLOSED = 0
    OPEN = 1
    UNDECIDED = 2
    UNANSWERED = 3
    ANSWERED = 4
    FILLED_IN = 5

def evaluate_program(source: Any, inputs: _Floats) -> _Floats: ...
def leaves_of_members(nodes: _Records, n_members: int) -> NDArray[np.intp]: ...
def moments_by_leaf(
    leaf: NDArray[np.intp], weight: _Floats, value: _Floats
) -> tuple[_Floats, _Floats, _Floats]: ...
def scaled_to_totals(
    records: _Records, factors: _Floats, totals: _Floats
) -> tuple[NDArray[np.intp], _Floats, _Floats]: ...
def unstrided(arrays: list[_Floats]) -> list[_Floats]: ...
def codes_as_floats(codes: NDArray[Any]) -> _Floats: ...
def is_measured(array: Any) -> bool: ...
def count_nan(array: _Floats) -> int: ...
def glance_at(
    array: _Floats, n_levels: int
) -> tuple[NDArray[np.intp], float, bool, bool, list[int]]: ...
def count_matches(cells: NDArray[Any], rows: NDArray[np.intp]) -> list[int]: ...
def complete_rows(arrays: Sequence[_Floats], stride: int, most: int) -> _Floats: ...
def ridged_correlations(table: _Floats, ridge: float) -> _Floats: ...
def largest_inflation(correlations: _Floats) -> float: ...
def near_copies(
    arrays: Sequence[_Floats], stride: int, least: float, fewest: int
) -> list[tuple[int, int]]: ...
def chain_distances(fills: _Floats, earlier: _Floats) -> tuple[float, float]: ...
def screen_for_skips(
    targets: Sequence[_Floats], candidates: Sequence[_Floats], n: int
) -> list[tuple[int, int]]: ...

class Chains:
    def __init__(
        self,
        fields: Sequence[Any],
        steps: Sequence[Any],
        n: int,
        rules: Any = None,
        nesting: Any = None,
    ) -> None: ...
    def run(
        self,
        chains: Sequence[int],
        seeds: _Seeds,
        fills: Sequence[_Floats],
        earlier: Sequence[_Floats],
        traces: _Floats,
        report: Callable[[int], None],
    ) -> NDArray[np.uint8]: ...
    def run_on_new(
        self,
        chains: Sequence[int],
        seeds: _Seeds,
        fills: Sequence[_Floats],
        new_fields: Sequence[Any],
        evidence: Sequence[Any],
        keys: _Seeds,
        new_fills: Sequence[_Floats],
        sweeps: int,
        report: Callable[[int], None],
        clusters: Any = None,
    ) -> None: ...

_Bags: TypeAlias = NDArray[np.uint8]
_Sapling: TypeAlias = tuple[_Records, NDArray[np.uint8], _Floats]
_Report: TypeAlias = Callable[[int], None] | None

TWIG: np.dtype[Any]

def draw_bags(units: NDArray[np.int32], n_units: int, wanted: int, seeds: _Seeds) -> _Bags: ...

class SampledSelector(SelectorKind): ...

class Planter(TreeGrower):
    def plant(
        self, chosen: Sequence[int], bags: _Bags, seeds: _Seeds, targets: _Floats, report: _Report
    ) -> list[_Sapling]: ...

N_STEPS_PER_DRAW: int

def draw_for_holes(
    layout: tuple[NDArray[np.intp], NDArray[np.bool_], NDArray[np.int32]],
    precision: _Floats,
    means: _Floats,
    scales: _Floats,
    offsets: _Floats,
    normals: _Floats,
    known: _Floats,
    holes: NDArray[np.bool_],
    asked: NDArray[np.bool_],
    keys: NDArray[np.uint64],
) -> _Floats: ...

class LeafCompany:
    def __init__(
        self,
        rows: NDArray[np.int32],
        starts: NDArray[np.integer],
        first_leaves: NDArray[np.integer],
        n: int,
    ) -> None: ...
    def each(self, leaves: NDArray[np.int32]) -> Iterator[tuple[NDArray[np.int32], _Floats]]: ...
    def quantile_rows(self, leaves: NDArray[np.int32], shares: _Floats) -> NDArray[np.intp]: ...

class Grove:
    count: int
    p: int
    width: int
    def __init__(
        self, trees: Sequence[_Sapling], levels: NDArray[np.int32], width: int
    ) -> None: ...
    def votes(
        self,
        chosen: Sequence[int],
        x: _Floats,
        bags: _Bags | None = None,
        rows: NDArray[np.intp] | None = None,
        report: _Report = None,
    ) -> _Floats: ...
    def leaves(self, chosen: Sequence[int], x: _Floats) -> NDArray[np.int32]: ...
    def rises(
        self,
        chosen: Sequence[int],
        x: _Floats,
        targets: _Floats,
        known: NDArray[np.bool_],
        bags: _Bags,
        seeds: _Seeds,
        cells: NDArray[np.int32] | None = None,
        report: _Report = None,
    ) -> tuple[_Floats, _Floats]: ...

def count_holes(columns: Sequence[_Column], n: int) -> tuple[list[int], int]: ...
