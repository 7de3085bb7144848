"""A confirmation's means of dates and durations, which are computed in seconds."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import decode
from ctreemi._inference.fixed_tree import POOLED
from ctreemi._tree.responses.numeric import Numeric
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import value_text


def time_outcomes(structure: Structure) -> dict[Hashable, Variable]:
    """By name, the dates and durations whose means the leaves hold."""
    return {
        one.variable.name: one.variable
        for one in structure.leaf_responses
        if isinstance(one, Numeric) and one.variable.kind != "numeric"
    }


def with_times(leaves: pd.DataFrame, structure: Structure) -> pd.DataFrame:
    """As in `Tree.node_table`. Where the outcomes' types differ, a column holds objects."""
    if not (times := time_outcomes(structure)):
        return leaves
    shown = leaves.copy()
    for key in (*POOLED.values(), *POOLED):
        parts = []
        for name, own in leaves[key].groupby(leaves["outcome"], sort=False):
            variable = times.get(name, Variable(name))
            if key.startswith("std_error") and name in times:
                variable = variable._replace(kind="duration")
            parts.append(pd.Series(decode(variable, own.to_numpy(np.float64)), own.index))
        is_mixed = len({part.dtype for part in parts}) > 1
        shown[key] = pd.concat([part.astype(object) if is_mixed else part for part in parts])
    return shown


def difference_text(variable: Variable, seconds: float) -> str:
    """The sign is that of the whole, where pandas would write "-2 days +23:00:00"."""
    text = value_text(variable._replace(kind="duration"), abs(seconds))
    return f"-{text}" if seconds < 0 else text
