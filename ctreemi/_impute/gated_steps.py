"""What gates do to the steps of a sweep. Columns are given by their place among the fields."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ctreemi._impute.decisions import Step
from ctreemi._impute.fields import Field
from ctreemi._impute.gates import Gating


class GatedSteps:
    def __init__(
        self, fields: Sequence[Field], gating: Gating, roots: Mapping[int, set[int]]
    ) -> None:
        self._fields = fields
        place = {field.position: i for i, field in enumerate(fields)}
        self._order: list[int] = []
        self._above: dict[int, set[int]] = {}  # the fields that decide whether each applies
        by_position: dict[int, set[int]] = {}
        for block in gating.blocks:
            read = {place[i] for i in block.sources if i in place}
            read = read.union(*(roots.get(i, ()) for i in read))
            above = read.union(
                *(by_position.get(i, ()) for i in block.sources),
                *(self._above.get(i, ()) for i in read),
            )
            members = sorted(place[i] for i in block.members if i in place)
            by_position |= dict.fromkeys(block.members, above)
            self._above |= dict.fromkeys(members, above)
            self._order += [*sorted(read), *members]
        self._gated = set(self._above)
        for i, behind in roots.items():
            self._above[i] = set().union(*(self._above.get(j, ()) for j in (i, *behind)))

    def ordered(self, targets: Sequence[int], last: Collection[int]) -> list[int]:
        """Each column is drawn soon after those that decide whether it applies."""
        involved = [i for i in dict.fromkeys(self._order) if i in targets]
        others = [i for i in targets if i not in involved]
        return [*(i for i in others if i not in last), *involved, *(i for i in others if i in last)]

    def restricted(self, step: Step) -> Step:
        """Without what the target decides, and without what its own condition holds constant."""
        kept = [i for i in step.predictors if step.target not in self._above.get(i, ())]
        seen = ~np.isnan(self._fields[step.target].values)
        for i in self._above.get(step.target, set()).intersection(kept):
            values = self._fields[i].values[seen]
            if np.fmin.reduce(values) == np.fmax.reduce(values):
                kept.remove(i)
        return step._replace(predictors=kept)

    def not_yet_drawn(self, step: Step, order: Sequence[int]) -> list[int]:
        """Later questions behind the same gate, which are stale in a row that has just opened."""
        if step.target not in self._gated:
            return []
        deciding = self._above[step.target].intersection(order)
        later = self._gated.intersection(order[order.index(step.target) :])
        return [i for i in step.predictors if i in later and self._above[i] & deciding]
