"""R's data files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.checks import listing, require
from ctreemi.files.opening import parsed

R_ENDINGS = (".rds", ".rda", ".rdata")


def read_r(file: Path) -> Any:
    """The one object in an R file."""
    rdata = require("rdata", "files")
    constructors = dict(rdata.conversion.DEFAULT_CLASS_MAP) | {
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(days * 1.0, np.nan), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s", utc=True),
    }
    # rdata lacks the code of R's base namespace, in which the formulas of every mids object end.
    kinds = rdata.parser.RObjectType
    kinds._value2member_map_.setdefault(250, kinds.BASEENV)
    is_single = file.suffix.lower() == ".rds"

    def read() -> Any:
        parsed = rdata.parser.parse_file(file, extension=".rds" if is_single else ".rda")
        return _data_converter(rdata)(constructors).convert(parsed)

    with warnings.catch_warnings(action="ignore"):  # of each class that it has no converter for
        found = parsed(file, read)
    if not is_single and len(found) != 1:
        raise ValueError(f"{file} holds {listing(map(str, found))}. Save one of them with saveRDS.")
    return found if is_single else next(iter(found.values()))


def _data_converter(rdata: Any) -> Any:
    """A converter that skips R code and its environments, which a mids object is full of."""

    class DataConverter(rdata.conversion.SimpleConverter):  # type: ignore[misc]
        def _convert_next(self, data: Any) -> Any:
            is_code = hasattr(data, "info") and data.info.type.name in ("ENV", "CLO", "LANG")
            return None if is_code else super()._convert_next(data)

    return DataConverter


def r_table(found: Any, file: Path) -> pd.DataFrame:
    if not isinstance(found, pd.DataFrame):
        raise ValueError(f"{file} holds no data frame. For mice's result, call read_imputations.")
    return found.rename(columns=str).reset_index(drop=True)
