"""Results as JSON."""

import json
from typing import Any

import pandas as pd


def json_text(tables: dict[str, pd.DataFrame], **others: Any) -> str:
    # pandas's own JSON would round small p-values to 0.
    records = {
        name: table.astype(object)
        .where(table.notna() & ~table.isin([float("inf"), -float("inf")]), None)
        .to_dict("records")
        for name, table in tables.items()
    }
    return json.dumps(others | records, indent=2, default=str)
