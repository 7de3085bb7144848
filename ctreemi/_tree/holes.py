"""How much of a tree's own columns was missing, for its methods paragraph."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from ctreemi._data.columns import Column


class Holes(NamedTuple):
    n_rows: int
    n_incomplete: int  # rows with a hole
    counts: Mapping[str, int]  # for each column that has any

    @classmethod
    def of(cls, columns: Iterable[Column], n_rows: int) -> Self:
        counts, is_incomplete = {}, np.zeros(n_rows, bool)
        for variable, values, *_ in columns:
            if math.isnan(values[values.argmax()]):  # the quickest test, as NaN is the largest
                holes = np.isnan(values)
                counts[str(variable.column_name)] = int(np.count_nonzero(holes))
                is_incomplete |= holes
        return cls(n_rows, int(np.count_nonzero(is_incomplete)), counts)
