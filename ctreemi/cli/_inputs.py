"""Reading the files that a command names, and keeping its outputs off them."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._data.applicability import condition_of
from ctreemi._data.columns import Variable
from ctreemi._data.description import describe, descriptions_of
from ctreemi._data.imputations import Imputations
from ctreemi._forest.forest import Forest
from ctreemi._io.options import OPTIONS
from ctreemi._io.read_imputations import files_read, read_data
from ctreemi._tree.tree import Tree

_SHORTEST_WORD = 3  # shorter labels, such as the genotypes Aa and aa, may differ by case alone


def read(
    options: Namespace, wanted: Iterable[str] = (), **known: Any
) -> Imputations | pd.DataFrame:
    """A header in another case still names a `wanted` column. `known` replaces some options."""
    protect_inputs(options)
    given = {name: getattr(options, name) for name in OPTIONS}
    pairs = [text.partition("=") for text in options.ordered]
    given["ordered"] = {name: levels.split(",") if levels else [] for name, _, levels in pairs}
    data = read_data(options.file, getattr(options, "original", None), **given | known)
    if isinstance(data, Imputations):
        return data
    names = _respelling(data.columns, wanted, str.casefold)
    said = {names.get(name, name): one for name, one in descriptions_of(data).items()}
    return describe(data.rename(columns=names), said)


def read_for(
    tree: Tree | Forest, options: Namespace, wanted: Iterable[str] = ()
) -> Imputations | pd.DataFrame:
    """Read new rows as the tree's own were read."""
    variables = [*tree.structure.predictors, *(y.variable for y in tree.structure.outcomes)]
    if isinstance(tree, Tree) and tree.structure.model is not None:
        variables += [column.variable for column in tree.structure.model.columns]
    sources = tree.structure.skips.sources
    own = {str(variable.column_name) for variable in variables}
    variables += [source for name, source in sources.items() if name not in own]
    labelled = [variable for variable in variables if _has_text_levels(variable)]
    everywhere = set.intersection(*(set(variable.description.missing) for variable in variables))
    data = read(
        options,
        [*(str(variable.column_name) for variable in variables), *wanted],
        missing=[*options.missing, *(code for code in everywhere if isinstance(code, str))],
        labels=[str(variable.column_name) for variable in labelled],
        skip_codes=[
            (name, value)
            for name, source in sources.items()
            if (text := source.description.only_if)
            for clause in condition_of(name, text).clauses
            for one in clause
            if one.column == name and one.operator == "!="
            for value in one.values
        ],
    )
    if isinstance(data, pd.DataFrame) and options.merge_case is not False:
        for variable in labelled:
            if (name := str(variable.column_name)) in data and data[name].dtype.kind == "O":
                found, levels = data[name].dropna().unique(), map(str, variable.levels)
                if changes := _respelling(found, levels, _folded_label):
                    data[name] = data[name].astype(object).replace(changes)
    return data


def _has_text_levels(variable: Variable) -> bool:
    return any(isinstance(level, str) for level in variable.levels)


def _folded_label(text: str) -> str:
    text = text.strip()
    return text.casefold() if len(text) >= _SHORTEST_WORD else text


def _respelling(
    found: Iterable[Any], wanted: Iterable[str], fold: Callable[[str], str]
) -> dict[Any, str]:
    """For each text that was found in only one spelling, the wanted one that folds alike."""
    spellings: dict[str, list[Any]] = {}
    for text in found:
        spellings.setdefault(fold(str(text)), []).append(text)
    wanted = list(wanted)
    return {
        own[0]: text
        for text in wanted
        if len(own := spellings.get(fold(text), [])) == 1 and own[0] not in wanted
    }


def protect_inputs(options: Namespace) -> None:
    def paths(*names: str) -> list[Path]:
        return [Path(path) for name in names if (path := getattr(options, name, None))]

    taken = paths("original", "tree")
    for files in (getattr(options, "file", []), paths("imputer")):
        taken += files_read(files, getattr(options, "encoding", None)) if files else []
    for output in paths(
        "output", "plot", "report", "save", "coefficients", "leaf_table", "subgroup_table"
    ):
        for other in taken:
            if output.resolve() == other.resolve() or (
                output.exists() and other.exists() and output.samefile(other)
            ):
                raise ValueError(f"{output} is an input, or is named twice. Choose another name.")
        taken.append(output)
