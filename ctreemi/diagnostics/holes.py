"""The holes of a table, before any imputation."""

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi.data.columns import Column, Variable
from ctreemi.data.encoding import encode_table
from ctreemi.data.imputations import Imputations
from ctreemi.data.tables import Table, as_frame
from ctreemi.imputation.plan import Plan
from ctreemi.imputation.settings import Settings
from ctreemi.model.controls import Controls


def incomplete_table(data: Table) -> pd.DataFrame:
    return data.data if isinstance(data, Imputations) else as_frame(data)


def complete_share(data: Table) -> float:
    """The share of rows that listwise deletion would keep."""
    return float(incomplete_table(data).notna().all(axis=1).mean())


def hole_counts(data: Table) -> pd.DataFrame:
    """For each column, the number and the share of its cells that are missing."""
    holes = incomplete_table(data).isna()
    return pd.DataFrame({"missing": holes.sum(), "share": holes.mean()})


def patterns(data: Table) -> pd.DataFrame:
    """Each pattern of holes (True is missing), most common first, indexed by its number of rows."""
    frame = incomplete_table(data)
    distinct, counts = np.unique(frame.isna().to_numpy(), axis=0, return_counts=True)
    order = np.lexsort((distinct.sum(axis=1), -counts))
    return pd.DataFrame(distinct[order], pd.Index(counts[order], name="rows"), frame.columns)


def hole_predictors(data: Table) -> pd.DataFrame:
    """Test each column's being missing against the observed values of each other column.

    This is the test that a tree makes in a node, adjusted over the predictors. A small p-value
    speaks against holes that fall completely at random.
    """
    frame = incomplete_table(data)
    columns = encode_table(frame)
    plan = Plan(columns, Settings())
    only_tests = Controls(alpha=0, minsplit=0)
    rows = []
    for position, name in enumerate(frame.columns):
        others = [columns[field.position] for field in plan.fields if field.position != position]
        missing = Column(Variable(name), np.isnan(columns[position].values).astype(np.float64))
        for tests in kernels.grow(others, [missing], len(frame), 1, None, only_tests)[3]:
            found = [
                (name, other.variable.name, test["statistic"], test["df"], test["p_value"])
                for other, test in zip(others, tests, strict=True)
                if not np.isnan(test["statistic"])
            ]
            rows += sorted(found, key=lambda row: (row[4], -row[2]))
    return pd.DataFrame(rows, columns=["column", "predictor", "statistic", "df", "p_value"])
