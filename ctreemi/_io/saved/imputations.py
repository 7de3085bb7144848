"""Imputations from their saved form."""

from typing import Any

import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.tables import frame_of_arrays
from ctreemi._impute.fields import Event
from ctreemi._impute.plan import Plan, Step
from ctreemi._impute.result import ChainedImputations, Run
from ctreemi._impute.settings import Settings
from ctreemi._io.saved.archive import opened, unpack_array, unpack_column


def load_imputations(path: PathLike) -> Imputations:
    with opened(path) as (kind, saved):
        if kind != "imputations":
            raise ValueError(f"it holds a {kind}, and not imputations")
        return unpack_imputations(saved)


def unpack_imputations(saved: dict[str, Any]) -> Imputations:
    levels, names = [unpack_array(level) for level in saved["index"]], saved["index_names"]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    columns = [unpack_column(column) for column in saved["columns"]]
    template = frame_of_arrays(
        [unpack_array(array) for array in saved["table"]],
        pd.Index([column.variable.name for column in columns]),
        index.set_names(names),
    )
    if (run := saved.get("run")) is None:
        result = Imputations(template, columns, saved["m"], Origin(**saved["origin"]))
    else:
        run["plan"] = Plan(encode_table(template), Settings(**run.pop("settings")))
        run["steps"] = [Step(**step) for step in run["steps"]]
        run["decisions"] = [Event(*event) for event in run["decisions"]]
        result = ChainedImputations(template, columns, Run(**run))
    result[result.m - 1]  # fails now, and not later, if the parts do not fit together
    return result
