"""Kaplan-Meier curves in a tree's leaves."""

from typing import NamedTuple

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._data.survival import risk_table


class Curve(NamedTuple):
    times: Floats
    survival: Floats  # just after each time
    events: float

    @property
    def median(self) -> float:
        """The first time at which half or fewer survive; inf if that is never seen."""
        return float(np.append(self.times[self.survival <= 0.5 + 1e-12], np.inf)[0])

    def at(self, times: Floats) -> Floats:
        return np.append(1.0, self.survival)[np.searchsorted(self.times, times, side="right")]


def kaplan_meier(time: Floats, event: Floats, weight: Floats) -> Curve:
    times, hazards = risk_table(time, event, weight)
    return Curve(times, np.cumprod(1 - hazards, dtype=np.float64), float(weight @ event))
