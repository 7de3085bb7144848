"""What each command does. A docstring here is that command's help."""

import contextlib
import json
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import ctreemi
from ctreemi import diagnostics, plots
from ctreemi.data.imputations import Imputations
from ctreemi.display.wording import p_text
from ctreemi.files.imputations import read_data
from ctreemi.files.output import delimited_text
from ctreemi.fitting.from_raw import fit_raw
from ctreemi.fitting.preparation import DEFAULT_M
from ctreemi.tree import Tree


def fit(options: Namespace) -> None:
    """Grow a tree from a file, and print it."""
    quoted, bare = re.findall("`([^`]+)`", options.formula), re.findall(r"[\w.]+", options.formula)
    data = _read(options, [*quoted, *bare, *options.auxiliary])
    control = {"alpha": options.alpha, **dict(map(_control, options.control))}
    imputing = {"m": options.m, "auxiliary": options.auxiliary, "n_jobs": options.jobs}
    if options.method == "ctree":
        tree = ctreemi.ctree(options.formula, _one_table(data), seed=options.seed, **control)
    elif isinstance(data, pd.DataFrame):
        tree, data = fit_raw(
            options.formula, data, options.seed, method=options.method, **imputing, **control
        )
    elif options.method == "stacked":
        tree = ctreemi.ctree_stacked(
            options.formula, data, options.m, verbose=False, seed=options.seed, **control
        )
    else:
        tree = ctreemi.ctree_mi(options.formula, data, seed=options.seed, **imputing, **control)
    _present(tree, data, options)


def demo(options: Namespace) -> None:
    """Grow the tree of New York's 1973 ozone readings."""
    _protect_inputs(options)
    _present(ctreemi.ctree_mi("Ozone ~ .", ctreemi.datasets.airquality(), seed=1), None, options)


def impute(options: Namespace) -> None:
    """Impute a file's holes several times."""
    imputations = ctreemi.impute(
        _one_table(_read(options)),
        DEFAULT_M if options.m is None else options.m,
        options.maxit,
        method=options.method,
        seed=options.seed,
        n_jobs=options.jobs,
    )
    if options.output is None:
        print(delimited_text(imputations.to_long(include_original=True)), end="")
    elif Path(options.output).suffix.lower() == ".ctreemi":
        imputations.save(options.output)
    else:
        ctreemi.write_imputations(imputations, options.output)


def predict(options: Namespace) -> None:
    """Give each row of a file its leaf and its prediction, from a saved tree."""
    tree = _load_tree(options.tree)
    table = _one_table(_read(options, _columns_of(tree)))
    imputer = options.imputer and ctreemi.read_imputations(options.imputer)
    parts = [pd.DataFrame({"leaf": tree.apply(table)}, table.index)]
    parts.append(pd.DataFrame(tree.predict(table, imputer)).add_prefix("predicted_"))
    if any(variable.is_categorical for variable in tree.structure.responses):
        shares = tree.predict_proba(table, imputer)
        keys = [key if isinstance(key, tuple) else (key,) for key in shares]
        parts.append(shares.set_axis(["_".join(["share", *map(str, k)]) for k in keys], axis=1))
    result = pd.concat(parts, axis=1)
    if options.output is None:
        print(delimited_text(result), end="")
    else:
        ctreemi.write_table(result, options.output)


def confirm(options: Namespace) -> None:
    """Test a saved tree's splits on other rows."""
    tree = _load_tree(options.tree)
    found = ctreemi.confirm(
        tree,
        _read(options, _columns_of(tree)),
        options.m,
        options.alpha,
        cluster=options.cluster,
        auxiliary=options.auxiliary,
        seed=options.seed,
        n_jobs=options.jobs,
    )
    if options.plot:
        plots.confirmation(found, options.plot)
    if options.save:
        ctreemi.prune_unconfirmed(tree, found).save(options.save)
    tables = {"splits": found.splits, "leaves": found.leaves, "omnibus": found.omnibus}
    print(_json(tables, methods=found.report()) if options.json else found)


def missing(options: Namespace) -> None:
    """Show where a file's holes are, and what predicts them."""
    data = _read(options)
    if options.plot:
        plots.patterns(data, options.plot)
    print(diagnostics.hole_counts(data).round(3).to_string())
    print(f"\n{diagnostics.complete_share(data):.1%} of the rows are complete.\n")
    patterns = diagnostics.patterns(data)
    for count, holes in zip(patterns.index[:15], patterns.to_numpy(), strict=False):
        print(f"{count:>8,} rows lack", ", ".join(map(str, patterns.columns[holes])) or "nothing")
    try:
        test = diagnostics.little_test(data)
        print(f"\nLittle's MCAR test: {test.statistic:.1f} on {test.df} df, {p_text(test.p_value)}")
    except ValueError as error:
        print(f"\n{error}")
    for row in diagnostics.hole_predictors(data).query("p_value < 0.05").to_dict("records"):
        print(f"Holes in {row['column']} depend on {row['predictor']}, {p_text(row['p_value'])}")


def _read(options: Namespace, wanted: Iterable[str] = ()) -> Imputations | pd.DataFrame:
    _protect_inputs(options)
    plain = (
        "missing",
        "nominal",
        "sheet",
        "names",
        "decimal",
        "dayfirst",
        "merge_case",
        "encoding",
    )
    pairs = [given.partition("=") for given in options.ordered]
    data = read_data(
        options.file,
        getattr(options, "original", None),
        ordered={name: levels.split(",") if levels else [] for name, _, levels in pairs},
        **{name: getattr(options, name) for name in plain},
    )
    if isinstance(data, pd.DataFrame):  # a header in another case still names its column
        spelling = {name.casefold(): name for name in wanted if name not in data}
        folded = [str(name).casefold() for name in data]
        data = data.rename(
            columns=lambda n: (
                spelling.get(key, n) if folded.count(key := str(n).casefold()) == 1 else n
            )
        )
    return data


def _protect_inputs(options: Namespace) -> None:
    def paths(*names: str) -> list[Path]:
        return [Path(path) for name in names if (path := getattr(options, name, None))]

    taken = [*map(Path, getattr(options, "file", ())), *paths("original", "tree", "imputer")]
    for output in paths("output", "plot", "report", "save"):
        for other in taken:
            if output.resolve() == other.resolve() or (
                output.exists() and other.exists() and output.samefile(other)
            ):
                raise ValueError(f"{output} is an input, or is named twice. Choose another name.")
        taken.append(output)


def _one_table(data: Imputations | pd.DataFrame) -> pd.DataFrame:
    if isinstance(data, Imputations):
        raise ValueError(f"The file holds {data.m} imputations, but this needs one table.")
    return data


def _load_tree(path: str) -> Tree:
    tree = ctreemi.load(path)
    if not isinstance(tree, Tree):
        raise ValueError(f"{path} holds imputations, and not a tree.")
    return tree


def _columns_of(tree: Tree) -> list[str]:
    variables = [*tree.structure.predictors, *(y.variable for y in tree.structure.outcomes)]
    return [str(variable.column_name) for variable in variables]


def _control(given: str) -> tuple[str, Any]:
    name, equals, text = given.partition("=")
    if not equals:
        raise ValueError(f"--control takes NAME=VALUE, not {given!r}.")
    with contextlib.suppress(ValueError):
        return name, json.loads(text.lower())
    return name, text


def _present(tree: Tree, data: Any, options: Namespace) -> None:
    if options.save:
        tree.save(options.save)
    if options.plot:
        tree.plot(options.plot)
    if options.report:
        ctreemi.write_report(tree, options.report, data)
    if options.json:
        tables = {"splits": tree.splits, "leaves": tree.node_table()}
        print(_json(tables, call=tree.info.call, n=tree.info.n_original, methods=tree.report()))
    else:
        print(tree)


def _json(tables: dict[str, pd.DataFrame], **others: Any) -> str:
    # pandas's own JSON would round small p-values to 0.
    records = {
        name: table.astype(object)
        .where(table.notna() & ~table.isin([float("inf"), -float("inf")]), None)
        .to_dict("records")
        for name, table in tables.items()
    }
    return json.dumps(others | records, indent=2, default=str)
