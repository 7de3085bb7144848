"""What a kind of outcome must say: its h, and what a leaf's rows show of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._tree.drawing.panels import Panel
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.leaf_rows import LeafRows, Merger
from ctreemi._tree.responses.mixtures import Mixture

NEEDS_ROWS_TO_PRUNE = "Pruning this tree needs its training rows: save it with_rows=True."
NEEDS_A_QUANTITY = "predict_quantiles needs one numeric outcome."
NEEDS_CLASSES = "priors needs one categorical outcome."
HALF = 0.5 + 1e-12  # of a survival curve, allowing for rounding


class ClassShare(NamedTuple):
    level: Any
    by_leaf: Floats


class Curve(NamedTuple):
    """A leaf's chance of surviving, as a step function."""

    times: Floats
    survival: Floats  # just after each time
    events: float
    # These lie beside `times`. A model's curve has none, nor has one from tree formats 1 and 2.
    lower: Floats | None = None  # of the pointwise 95% band
    upper: Floats | None = None
    at_risk: Floats | None = None  # rows just before each time, on average over the imputations
    censored: Floats | None = None  # rows at each time, likewise

    @property
    def median(self) -> float:
        """The first time at which half or fewer survive; inf if that is never seen."""
        return self._first_at_half(self.survival)

    @property
    def median_bounds(self) -> tuple[float, float]:
        """Where the band's edges reach a half; inf for one that never does, and NaN for no band."""
        if self.lower is None or self.upper is None or np.isnan(self.lower).any():
            return np.nan, np.nan
        return self._first_at_half(self.lower), self._first_at_half(self.upper)

    def at_risk_at(self, times: Floats) -> Floats | None:
        """The rows at risk at any times. At the earliest start, they are those who start then."""
        if self.at_risk is None:
            return None
        places = np.searchsorted(self.times, times)
        places += (times == self.times[0]) & (self.at_risk[0] == 0)
        return np.append(self.at_risk, 0.0)[places]

    def _first_at_half(self, shares: Floats) -> float:
        return float(np.append(self.times[shares <= HALF], np.inf)[0])

    def at(self, times: Floats) -> Floats:
        return np.append(1.0, self.survival)[np.searchsorted(self.times, times, side="right")]


def mixed_medians(
    mixture: Mixture, curves: Sequence[Curve], hazard_ratios: Floats | None = None
) -> Floats:
    """Of each row's mixed curve, by bisection; inf if it stays above a half.

    A mean of the leaves' medians would be infinite at the least chance of a leaf that never
    reaches its own. The ratios are by part.
    """
    times = np.unique(np.concatenate([*(curve.times for curve in curves), [np.inf]]))
    survival = np.array([curve.at(times) for curve in curves])
    low, high = np.zeros(mixture.n, np.intp), np.full(mixture.n, len(times) - 1)
    while np.any(low < high):
        middle = (low + high) // 2
        chances = survival[mixture.leaves, middle[mixture.rows]]
        if hazard_ratios is not None:
            chances **= hazard_ratios
        has_fallen = mixture.mean(chances) <= HALF
        low = np.where(has_fallen, low, np.minimum(middle + 1, high))
        high = np.where(has_fallen, middle, high)
    return np.asarray(times[low])


class Response(ABC):
    """One outcome as a reader counts it: a time and its event are one.

    Every fit builds these, so building one must cost next to nothing.
    """

    n_columns: ClassVar[int] = 1
    methods_sentences: ClassVar[tuple[str, ...]] = ()
    why_no_ytrafo: ClassVar[str] = ""  # the error, for a kind that takes none

    def __init__(self, columns: Sequence[Column], prior_factors: Floats | None = None) -> None:
        self.columns, self.variable = columns, columns[0].variable
        self.prior_factors = prior_factors

    @staticmethod
    @abstractmethod
    def claims(variable: Variable) -> bool:
        """Whether an outcome that starts with this variable is of this kind.

        Saved trees are matched to their kinds by this too, so a new kind must not claim what a
        release gave to another.
        """

    @abstractmethod
    def h(self, values: Floats, weight: Floats) -> Floats:
        """The influence function: from columns x rows, with no holes, to components x rows."""

    @abstractmethod
    def summarise(self, rows: LeafRows) -> "Summary":
        """What these rows show in each leaf."""

    @abstractmethod
    def read_summary(self, saved: Mapping[str, Any]) -> "Summary":
        """The inverse of `Summary.saved_fields`."""

    def influence(self, m: int, weights: Floats | None) -> list[Column]:
        """h as the kernel takes it."""
        counts = np.ones(m * len(self.columns[0].values)) if weights is None else weights
        return derived_columns(self.columns, m, lambda rows, values: self.h(values, counts[rows]))

    def causes_of_holes(self) -> list[Column]:
        """What h hides of the observed outcome, though holes in other columns may follow it."""
        return []

    def compared(self, values: Floats) -> Floats:
        """Rows x the quantities that `confirm` compares, from one column of `influence`."""
        return values[:, None]

    def compared_levels(self) -> Sequence[str | None]:
        """The class that each of those quantities stands for, if any."""
        return [None]

    def factors_for(self, priors: Any, m: int, weights: Floats | None) -> Floats:
        """What multiplies each class's count, for the control `priors`."""
        raise ValueError(NEEDS_CLASSES)

    def quantiles(self, rows: LeafRows, shares: Floats) -> Floats:
        """Leaves x shares."""
        raise ValueError(NEEDS_A_QUANTITY)

    def prediction_error(self, predicted: Any, given: Any) -> float:
        return float(np.mean((predicted - given) ** 2))

    @staticmethod
    def imputation_options(variables: Sequence[Variable]) -> dict[str, Any]:
        """The keywords that `impute` needs for such an outcome."""
        return {}


@dataclass(frozen=True, eq=False)
class Summary(ABC):
    """One outcome in every leaf. Arrays have a row for each leaf, in the order of the nodes."""

    response: Response
    prediction: Floats  # as the outcome's variable encodes it

    @property
    def variable(self) -> Variable:
        return self.response.variable

    @abstractmethod
    def text(self, leaf: int) -> str:
        """A few words, such as "mean 3.2, sd 1.1"."""

    @abstractmethod
    def table_columns(self, suffix: str) -> dict[str, Any]:
        """Its part of `node_table`. The suffix tells several outcomes apart."""

    @abstractmethod
    def saved_fields(self) -> dict[str, Any]:
        """Its part of a saved tree, "prediction" among it. These names are a file format."""

    def panels(self, style: Style) -> dict[str, Panel]:
        """The ways to draw it, by name. The first is the usual one."""
        return {}

    def text_panel(self, style: Style) -> Panel:
        captions = [[self.text(leaf)] for leaf in range(len(self.prediction))]
        return Panel(style=style, title=style.name(self.variable), captions=captions)

    def footnotes(self) -> list[str]:
        return []

    def methods_sentences(self) -> list[str]:
        """How the leaves were estimated, beyond what the kind of fit says."""
        return []

    def shows_intervals(self, fit_has_them: bool) -> bool:
        """Whether users see intervals, given whether the kind of fit has them as a rule."""
        return fit_has_them

    def with_intervals(self, rows: LeafRows) -> Self:
        """With 95% intervals, if the kind has any. They are conditional on the tree."""
        return self

    def completed(self, rows: LeafRows) -> Self:
        """With what only the plot needs, so that it can be drawn once the rows are gone."""
        return self

    def merged(self, merger: Merger) -> Self:
        """That of a pruned tree, when the rows are gone."""
        raise ValueError(NEEDS_ROWS_TO_PRUNE)

    def of_mixture(self, mixture: Mixture) -> Floats:
        """Like `prediction`, for each new row, from its chance of being in each leaf."""
        return mixture.average(self.prediction[:, None])[:, 0]

    def class_shares(self) -> list[ClassShare]:
        return []

    def survival_curves(self) -> list[Curve]:
        raise ValueError("This needs a tree whose outcome is Surv(time, event).")


def saved_errors(saved: Mapping[str, Any]) -> Floats | None:
    """The standard errors beside any saved intervals. Trees 1 and 2 did not hold them."""
    if saved["bounds"] is None:
        return None
    return np.asarray(saved.get("std_error", np.full(saved["bounds"].shape[:2], np.nan)))


def derived_columns(
    sources: Sequence[Column], m: int, function: Callable[[Any, Floats], Floats]
) -> list[Column]:
    """Apply function(rows, values) once, to the stacked rows in which every source has a value.

    It takes sources x rows and gives components x rows. Each component becomes a column.
    """
    stack = np.array([source.copies(m).ravel() for source in sources])
    rows = ~np.isnan(stack).any(axis=0)
    if not rows.any():
        return list(sources)
    holes: Any = np.isnan([source.values for source in sources]).any(axis=0)
    columns = []
    for component in function(rows, stack[:, rows]):
        values = np.full(len(rows), np.nan)
        values[rows] = component
        compact = kernels.compact(values.reshape(m, -1), len(holes), holes)
        columns.append(Column(Variable(sources[0].variable.name), *compact))
    return columns
