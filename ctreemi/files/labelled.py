"""SPSS, Stata and SAS files, with their value labels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.checks import require
from ctreemi.data.encoding import label
from ctreemi.data.long_format import LAYOUTS
from ctreemi.data.tables import column_names, positions_by_name

READSTAT_KINDS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def read_labelled(file: Path) -> pd.DataFrame:
    readstat, options = require("pyreadstat", "files"), {}
    kind = READSTAT_KINDS[file.suffix.lower()]
    if kind == "sas7bdat" and file.with_suffix(".sas7bcat").is_file():
        options["catalog_file"] = str(file.with_suffix(".sas7bcat"))
    table, meta = getattr(readstat, f"read_{kind}")(str(file), **options)
    for name in table:
        column, labels = table[name], meta.variable_value_labels.get(name, {})
        if column.dtype == np.object_ or pd.api.types.is_string_dtype(column):
            table[name] = column = column.mask(column == "")
        present = set(column.dropna())
        measure = meta.variable_measure.get(name)
        # A quantity may have labels for only a few values, such as the ends of its scale.
        if name not in LAYOUTS and (
            (labels and present <= set(labels))
            or measure == "ordinal"
            or (labels and measure == "nominal")
        ):
            codes = sorted(present)
            texts = [labels.get(code, label(code)) for code in codes]
            if len(set(texts)) < len(texts):
                texts = [f"{label(code)}: {text}" for code, text in zip(codes, texts, strict=True)]
            levels = pd.Categorical(column, codes, measure == "ordinal")
            table[name] = levels.rename_categories(dict(zip(codes, texts, strict=True)))
    result: pd.DataFrame = table
    return result


def write_labelled(table: pd.DataFrame, draft: Path) -> None:
    readstat, labels, measures = require("pyreadstat", "files"), {}, {}
    for name in table:
        if table[name].dtype.kind in "ObU":
            column = table[name].astype("category")
            table[name] = (column.cat.codes + 1.0).where(column.notna())
            labels[name] = dict(enumerate(map(label, column.cat.categories), start=1))
            measures[name] = "ordinal" if column.cat.ordered else "nominal"
    try:
        if draft.suffix.lower() == ".sav":
            readstat.write_sav(
                table, str(draft), variable_value_labels=labels, variable_measure=measures
            )
        else:
            table = table.rename(columns=_stata_name)
            positions_by_name(column_names(table))
            labels = {_stata_name(name): value for name, value in labels.items()}
            readstat.write_dta(table, str(draft), variable_value_labels=labels)
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise ValueError(f"Cannot write {draft.name}: {error}") from None


def _stata_name(name: Any) -> str:
    return re.sub(r"\W", "_", name)
