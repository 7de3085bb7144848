"""Columns that apply only in some rows: what the observed cells say, and what the chain needs."""

import math
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.applicability import Gate, Range, condition_of, gate_on
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._impute.fields import Field

_FILLER_SHARE = 0.9  # of the values observed where a column does not apply


class Block(NamedTuple):
    """Columns with one condition, by position."""

    gate: Gate
    members: list[int]
    sources: list[int]

    @property
    def ranges(self) -> list[Range]:
        return [one for clause in self.gate.clauses for one in clause]


class Findings(NamedTuple):
    """Of one block. See `_core/impute/types.pxi`."""

    states: NDArray[np.uint8]
    known: NDArray[np.uint8]


class Filler(NamedTuple):
    """The value that a column holds where it does not apply, such as 0."""

    value: float
    is_telling: bool  # no row that applies has it


class KernelRange(NamedTuple):
    field: int | None
    constant: float
    gate: int | None
    when_skipped: bool
    spans: Sequence[tuple[float, float]]
    ends_clause: bool


class KernelGate(NamedTuple):
    """Columns are given by their place among the fields."""

    ranges: list[KernelRange]
    members: list[int]
    drawn_sources: dict[int, bool]  # each with whether it is read only directly
    answer_rate: float
    filler_rate: float


class Gating:
    """The `only_if` of a table's descriptions. Columns are given by position.

    A column whose condition names a code of its own gets a hidden column, after the table's, that
    says whether it applies. New rows take their codes and fillers from the `trained` table, and
    nothing is learnt from the holes in their `unknown` columns.
    """

    def __init__(
        self, columns: Sequence[Column], trained: Self | None = None, unknown: Collection[int] = ()
    ) -> None:
        self.columns, self.n_given = list(columns), len(columns)
        self.codes: dict[int, float] = {} if trained is None else trained.codes
        self.fillers: dict[int, Filler] = {} if trained is None else trained.fillers
        self.blocks: list[Block] = []  # each after those of the columns that it reads
        self.openings: dict[int, Floats] = {}  # 1 or 0, and NaN where the condition is missing
        self.skipped: dict[int, Flags] = {}  # the cells that are kept out of the models
        self.findings: list[Findings] = []
        if not any(column.variable.description.only_if for column in columns):
            return
        self._positions = {str(column.variable.name): i for i, column in enumerate(columns)}
        self._form_blocks(self._read_gates(trained is None))
        for block in self.blocks:
            self._open(block, trained is None)
        answered = self._answers()
        for block, rows in zip(self.blocks, answered, strict=True):
            self.findings.append(self._findings(block, rows, unknown))

    def for_models(self) -> list[Column]:
        """The columns, the hidden ones too, with no value where they do not apply."""
        columns = list(self.columns)
        for i, skipped in self.skipped.items():
            columns[i] = columns[i]._replace(values=np.where(skipped, np.nan, columns[i].values))
        return columns

    def holes(self, position: int) -> Flags:
        missing = np.isnan(self.columns[position].values)
        return missing & ~self.skipped[position] if position in self.skipped else missing

    def for_kernel(
        self, fields: Sequence[Field], constants: Mapping[int, float], roots: Mapping[int, set[int]]
    ) -> list[KernelGate]:
        """`roots` has the drawn fields behind each computed one."""
        place = {field.position: i for i, field in enumerate(fields)}
        block_of = {i: k for k, block in enumerate(self.blocks) for i in block.members}
        gates = []
        for block, (states, _) in zip(self.blocks, self.findings, strict=True):
            ranges = []
            for clause in block.gate.clauses:
                for k, one in enumerate(clause):
                    i = self._positions[one.column]
                    ranges.append(
                        KernelRange(
                            place.get(i),
                            constants.get(i, math.nan),
                            block_of.get(i),
                            self._holds_for_code(one),
                            _spans_in_chain(one, fields[place[i]]) if i in place else one.spans,
                            k == len(clause) - 1,
                        )
                    )
            read = [place[i] for i in block.sources if i in place]
            drawn = {i: True for i in read if i not in roots}
            drawn |= {root: False for i in read for root in sorted(roots.get(i, ()))}
            members = [place[i] for i in block.members if i in place]
            answer_rate = _share(self._answered(block), states == kernels.RowState.OPEN)
            filler_rate = _share(self._filled_in(block), states == kernels.RowState.CLOSED)
            if not np.any(states == kernels.RowState.FILLED_IN):
                filler_rate = 0
            gates.append(KernelGate(ranges, members, drawn, answer_rate, filler_rate))
        return gates

    def close(self, imputed: list[Column], m: int) -> None:
        """Empty the fills, or give them the code, in each imputation where they do not apply."""
        for block in self.blocks:
            undecided = np.isnan(self.openings[block.members[0]])
            rows = np.flatnonzero(undecided)
            if not len(rows):
                continue
            closed = self._closed(block, imputed, rows, m)
            for i in block.members:
                _, _, holes, fills = imputed[i]
                if holes is not None and fills is not None:
                    cells, own = np.zeros(fills.shape, bool), undecided[holes]
                    cells[own] = closed[np.searchsorted(rows, holes[own])]
                    fills = np.where(cells, self.codes.get(i, np.nan), fills)
                    imputed[i] = imputed[i]._replace(fills=fills)

    def _closed(self, block: Block, imputed: Sequence[Column], rows: Indices, m: int) -> Flags:
        def holds(one: Range) -> Floats:
            i = self._positions[one.column]
            cells = imputed[i].on_rows(rows).copies(m).T
            found = np.nan_to_num(one.holds(cells))
            found[cells == self.codes.get(i, math.nan)] = self._holds_for_code(one)
            return np.where(self._void(one)[rows, None], 0, found)

        return np.asarray(block.gate.is_open(holds) == 0)

    def _read_gates(self, learn: bool) -> dict[int, Gate]:
        variables = {name: self.columns[i].variable for name, i in self._positions.items()}
        gates = {}
        for i, column in enumerate(self.columns[: self.n_given]):
            name, text = column.variable.name, column.variable.description.only_if
            if text:
                gates[i] = gate_on(condition_of(name, text), variables)
                if str(name) in gates[i].columns:
                    gates[i] = self._hide_code(i, gates[i], learn)
        return gates

    def _hide_code(self, position: int, gate: Gate, learn: bool) -> Gate:
        column = self.columns[position]
        name = f"{column.variable.name} applies"
        while name in self._positions:
            name += "?"
        applies = column.mapped(lambda values: gate.is_open(lambda one: one.holds(values)))
        self._positions[name] = len(self.columns)
        self.columns.append(applies._replace(variable=Variable(name, "nominal", (False, True))))
        if learn and len(codes := column.values[applies.values == 0]):
            self.codes[position] = _commonest(codes)
        return Gate(gate.text, ((Range(name, ((1.0, 1.0),)),),))

    def _form_blocks(self, gates: Mapping[int, Gate]) -> None:
        sources = {i: [self._positions[name] for name in gate.columns] for i, gate in gates.items()}
        try:
            order = [i for i in TopologicalSorter(sources).static_order() if i in gates]
        except CycleError as error:
            names = listing(self.columns[i].variable.name for i in error.args[1][1:])
            raise ValueError(f"only_if goes in a circle, through {names}.") from None
        blocks: dict[object, Block] = {}
        for i in order:
            key = frozenset(map(frozenset, gates[i].clauses))
            blocks.setdefault(key, Block(gates[i], [], sources[i])).members.append(i)
        self.blocks = list(blocks.values())

    def _holds(self, one: Range) -> Floats:
        values = self.columns[self._positions[one.column]].values
        return np.where(self._void(one), 0, one.holds(values))

    def _void(self, one: Range) -> Flags:
        """The rows in which a comparison is false because its column does not apply."""
        i = self._positions[one.column]
        values = self.columns[i].values
        if i not in self.skipped:
            return np.zeros(len(values), bool)
        void = np.isnan(values)
        if not one.is_equality:
            void |= i in self.codes or (i in self.fillers and values == self.fillers[i].value)
        return np.asarray(void & self.skipped[i])

    def _holds_for_code(self, one: Range) -> bool:
        code = self.codes.get(self._positions[one.column], math.nan)
        return one.is_equality and bool(one.holds(np.array(code)) == 1)

    def _open(self, block: Block, learn: bool) -> None:
        opening = block.gate.is_open(self._holds)
        for i in block.members:
            values = self.columns[i].values
            self.openings[i], self.skipped[i] = opening, opening == 0
            if learn and (filler := _filler(values, opening)) is not None:
                self.fillers[i] = filler
            if i in self.fillers:
                self.skipped[i] |= np.isnan(opening) & (values == self.fillers[i].value)

    def _answered(self, block: Block) -> Flags:
        seen = [~np.isnan(self.columns[i].values) & ~self.skipped[i] for i in block.members]
        return np.asarray(np.any(seen, axis=0))

    def _filled_in(self, block: Block) -> Flags:
        rows = np.zeros(len(self.columns[0].values), bool)
        for i in block.members:
            if i in self.fillers and self.fillers[i].is_telling:
                rows |= self.columns[i].values == self.fillers[i].value
        return rows

    def _answers(self) -> list[Flags]:
        """An answer further down a chain of conditions opens those on the way to it."""
        answered = [self._answered(block) for block in self.blocks]
        for k, block in reversed(list(enumerate(self.blocks))):
            for j, earlier in enumerate(self.blocks[:k]):
                if set(block.sources) & set(earlier.members):
                    needed = self._opening_without(block, earlier.members) == 0
                    undecided = np.isnan(self.openings[block.members[0]])
                    answered[j] |= answered[k] & undecided & needed
        return answered

    def _opening_without(self, block: Block, closed: Collection[int]) -> Floats:
        def holds(one: Range) -> Floats:
            i, found = self._positions[one.column], self._holds(one)
            return np.nan_to_num(found) if i in closed and not self._holds_for_code(one) else found

        return block.gate.is_open(holds)

    def _findings(self, block: Block, answered: Flags, unknown: Collection[int]) -> Findings:
        state, opening = kernels.RowState, self.openings[block.members[0]]
        silent = state.UNDECIDED if set(block.members) <= set(unknown) else state.UNANSWERED
        states = np.where(self._filled_in(block), state.FILLED_IN, silent)
        states[answered] = state.ANSWERED
        known = np.array([self._holds(one) for one in block.ranges])
        return Findings(
            np.where(np.isnan(opening), states, opening).astype(np.uint8),
            np.where(np.isnan(known), state.UNDECIDED, known).astype(np.uint8),
        )


def _commonest(values: Floats) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _share(rows: Flags, among: Flags) -> float:
    return int(np.count_nonzero(rows & among)) / max(int(np.count_nonzero(among)), 1)


def _filler(values: Floats, opening: Floats) -> Filler | None:
    strays = values[(opening == 0) & ~np.isnan(values)]
    if len(strays) < 3:
        return None
    value = _commonest(strays)
    if np.mean(strays == value) < _FILLER_SHARE:
        return None
    return Filler(value, not np.any(values[opening == 1] == value))


def _spans_in_chain(one: Range, field: Field) -> Sequence[tuple[float, float]]:
    if len(field.codes):
        return [(k, k) for k in np.flatnonzero(one.holds(field.codes.astype(np.float64))).tolist()]
    if field.knots is None:
        return one.spans
    times, hazards = field.knots
    inside = (hazards[(low <= times) & (times <= high)] for low, high in one.spans)
    return [(part[0], part[-1]) for part in inside if len(part)]
