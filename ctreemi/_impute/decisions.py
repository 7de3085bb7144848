"""What a plan of imputation has decided, apart from the rules that decide it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctreemi._data.columns import Flags
from ctreemi._impute.fields import Event, Field
from ctreemi._impute.gates import Gating
from ctreemi._impute.methods import Method
from ctreemi._impute.nesting import Nesting
from ctreemi._impute.rules import Rules


class Step(NamedTuple):
    """Columns are given by their place among the fields. See `_core/impute/types.pxi`."""

    target: int
    method: Method
    predictors: Sequence[int]
    donors: int
    shift: float
    bounds: tuple[float, float]
    twins: Sequence[int] = ()
    where_twin_observed: bool = False


class NewRowSteps(NamedTuple):
    """A new row may have a hole anywhere, so every field has its steps or its rule."""

    steps: list[Step]
    fewest_sweeps: int
    rules: Rules = Rules()


class Decisions(ABC):
    """Made by today's rules in `Plan`, or read from a file. Columns are given by position."""

    def __init__(self, gating: Gating | None = None) -> None:
        self.gating = Gating([]) if gating is None else gating
        self.fields: list[Field] = []  # in the order in which a sweep visits them
        self.constants: dict[int, float] = {}
        self.unimputable: dict[int, str] = {}  # each with the reason
        self.left_alone: set[int] = set()  # whose holes are filled only inside the chain
        self.where: Mapping[int, Flags] = {}  # False in the rows whose holes are left alone
        self.events: list[Event] = []
        self.nesting: Nesting | None = None

    @property
    def calls_functions(self) -> bool:
        """Whether a method is a user's function, which no file can hold."""
        return False

    @abstractmethod
    def for_new_rows(self) -> NewRowSteps:
        """Raises ValueError if a field can have no model."""


def steps_around_twins(step: Step, twins: Sequence[int]) -> list[Step]:
    """One step without the twins, where they are missing too; and the full one elsewhere."""
    others = [i for i in step.predictors if i not in twins]
    return [
        step._replace(predictors=others, twins=[*twins, *step.twins]),
        step._replace(twins=twins, where_twin_observed=True),
    ]
