"""Tables in R's data files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from ctreemi._base.checks import listing
from ctreemi._data.description import Description, describe
from ctreemi._data.tables import Array, positions_by_name
from ctreemi._io.opening import parsed
from ctreemi._io.r.columns import description_of, plain_values, with_class
from ctreemi._io.r.objects import RObject, parse_r

R_ENDINGS = (".rds", ".rda", ".rdata")


def read_r(file: Path) -> RObject:
    """The one object in an R file."""
    found: RObject = parsed(file, lambda: parse_r(file))
    if found.kind != "LIST":  # which is how `save` keeps several objects
        return found
    objects = found.pairs(found.parsed)
    objects.pop(".Random.seed", None)
    if len(objects) != 1:
        raise ValueError(f"{file} holds {listing(objects)}. Save one of them with saveRDS.")
    return next(iter(objects.values()))


def is_table(found: RObject) -> bool:
    return "data.frame" in found.classes or bool(_matrix_names(found))


def r_table(found: RObject, file: Path, replaced: Mapping[int, Array] = {}) -> pd.DataFrame:
    """A data frame or a matrix with named columns, with its codes raw and its descriptions set.

    `replaced` gives other plain values for some of a data frame's columns, by position.
    """
    if not is_table(found):
        raise ValueError(f"{file} holds no data frame. For imputations, call read_imputations.")
    columns = list(_columns(found, "", file, replaced))
    positions_by_name([name for name, _, _ in columns])
    for name, values, _ in columns:
        if len(values) != len(columns[0][1]):
            raise ValueError(f"Column {name!r} of {file} is not as long as the first.")
    table = pd.DataFrame({name: values for name, values, _ in columns})
    return describe(table, {name: description for name, _, description in columns})


def _columns(
    found: RObject, name: str, file: Path, replaced: Mapping[int, Array] = {}
) -> Iterator[tuple[str, Array, Description]]:
    """A column that is a table itself gives several, named as write.csv names them."""
    prefix = f"{name}." if name else ""
    if "data.frame" in found.classes:
        names = found.attribute_values("names")
        for position, (own, vector) in enumerate(zip(names, found.elements(), strict=True)):
            if position in replaced:
                yield own, with_class(replaced[position], vector), description_of(vector)
            else:
                yield from _columns(vector, f"{prefix}{own}", file)
        return
    try:
        values = with_class(plain_values(found), found)
    except ValueError as error:
        raise ValueError(f"Cannot read column {name!r} of {file}: {error}.") from None
    shape = found.attribute_values("dim") or [len(values)]
    if len(values) == shape[0] and (name or len(shape) == 1):
        yield name, values, description_of(found)
    elif len(shape) == 2:
        rows, count = map(int, shape)
        for k, own in enumerate(_matrix_names(found) or range(1, count + 1)):
            yield f"{prefix}{own}", values[k * rows : (k + 1) * rows], Description()
    else:
        raise ValueError(f"Cannot read column {name!r} of {file}: it has {len(shape)} dimensions.")


def _matrix_names(found: RObject) -> list[str]:
    names = found.attribute("dimnames")
    sides = [] if names is None else names.elements()
    return list(sides[1].values()) if len(sides) == 2 and sides[1].kind == "STR" else []
