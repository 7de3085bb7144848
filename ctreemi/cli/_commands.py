"""What each command does, and the text that it prints. A docstring here is that command's help."""

import contextlib
import json
import math
import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import ctreemi
from ctreemi._base.checks import CtreemiWarning, listing, one_of, option, warn
from ctreemi._data.design import design_of_table
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import ARGUMENTS
from ctreemi._fit.from_raw import fit_raw
from ctreemi._fit.independence import warn_of_groups_in
from ctreemi._fit.preparation import DEFAULT_M
from ctreemi._forest.forest import Forest, flat_predictions
from ctreemi._io.write import check_holes_stay_apart, delimited_text, format_of
from ctreemi._tree.prediction.predictions import flat_table
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import p_text
from ctreemi.cli._inputs import protect_inputs, read, read_for

if TYPE_CHECKING:
    from ctreemi.tables._results import Result

_PLOT_OPTIONS = ("size", "layout", "panel", "labels", "digits", "colors", "depth")


def fit(options: Namespace) -> str:
    """Grow a tree from a file, and print it."""
    quoted, bare = re.findall("`([^`]+)`", options.formula), re.findall(r"[\w.]+", options.formula)
    design, centring = _given(options, *ARGUMENTS), _given(options, "center_by")
    for method, given in (("calibrated", design), ("stacked", centring)):
        if given and options.method != method:
            raise ValueError(f"{option(next(iter(given)))} needs --method {method}.")
    if options.coefficients:
        format_of(options.coefficients)  # a wrong ending should not wait for the fit
        if "|" not in re.sub("`[^`]+`", "", options.formula):
            raise ValueError("--coefficients needs a model in the formula, as in 'y ~ arm | x'.")
    named = [*quoted, *bare, *options.auxiliary, *_described(options)]
    data = read(options, [*named, *(design | centring).values()])
    control = {"alpha": options.alpha, **dict(map(_control, options.control))} | design | centring
    control |= _given(options, "family", "parm")
    imputing = {"m": options.m, "auxiliary": options.auxiliary, "n_jobs": options.jobs}
    imputing["imputation"] = _imputation(options)
    if options.method == "ctree" or isinstance(data, Imputations):
        for name in ("derived", "only_if", "impute_all", "by"):
            if getattr(options, name):
                flag = name.replace("_", "-")
                raise ValueError(
                    f"--{flag} is a setting for imputing, but nothing is imputed here."
                )
    if options.method == "ctree":
        tree = ctreemi.ctree(options.formula, _one_table(data), seed=options.seed, **control)
    elif options.method == "calibrated":
        tree = ctreemi.ctree_mi(options.formula, data, seed=options.seed, **imputing, **control)
        data = tree.info.imputations or data
    elif isinstance(data, pd.DataFrame):
        if not centring:
            reserved, blocks = tuple(options.auxiliary), control.get("blocks")
            warn_of_groups_in(data, design_of_table(options.formula, data, reserved, blocks))
        tree, data = fit_raw(
            options.formula, data, options.seed, method="stacked", **imputing, **control
        )
    else:
        tree = ctreemi.ctree_stacked(
            options.formula, data, options.m, verbose=False, seed=options.seed, **control
        )
    if options.coefficients:
        ctreemi.write_table(tree.coefficients, options.coefficients)
    return _present(tree, data, options)


def demo(options: Namespace) -> str:
    """Grow the tree of New York's 1973 ozone readings."""
    protect_inputs(options)
    _described(options)
    tree = ctreemi.ctree_mi("Ozone ~ .", ctreemi.datasets.airquality(), seed=1)
    return _present(tree, None, options)


def impute(options: Namespace) -> str | None:
    """Impute a file's holes several times."""
    saves = options.output is not None and Path(options.output).suffix.lower() == ".ctreemi"
    if options.output is not None and not saves:
        format_of(options.output)  # a wrong ending should not wait for the imputation
    design = _given(options, *ARGUMENTS)
    imputations = ctreemi.impute(
        _one_table(read(options, design.values())),
        DEFAULT_M if options.m is None else options.m,
        options.maxit,
        method=options.method,
        **_imputation(options),
        **design,
        seed=options.seed,
        n_jobs=options.jobs,
    )
    if not saves and Path(options.output or "").suffix.lower() not in (".sav", ".parquet"):
        _warn_of_lost_order(imputations)
    if options.output is None:
        check_holes_stay_apart(long := imputations.to_long(include_original=True))
        return delimited_text(long)
    if saves:
        imputations.save(options.output)
    else:
        ctreemi.write_imputations(imputations, options.output)
    return None


def _warn_of_lost_order(imputations: Imputations) -> None:
    variables = [column.variable for column in imputations.columns]
    if ordered := [variable.name for variable in variables if variable.kind == "ordered"]:
        warn(
            f"This format does not say that the levels of {listing(ordered)} are ordered. "
            "Give --ordered when you read it, or write .ctreemi, .sav or .parquet.",
            CtreemiWarning,
        )


def predict(options: Namespace) -> str | None:
    """Give each row of a file its prediction, from a saved tree or forest."""
    model = ctreemi.load(options.tree)
    if isinstance(model, Imputations):
        raise ValueError(f"{options.tree} holds imputations, and not a tree or a forest.")
    table = _one_table(read_for(model, options))
    if isinstance(model, Tree):
        imputer = options.imputer and ctreemi.read_imputations(options.imputer)
        result = flat_table(model.router, model.summaries, table, imputer)
    elif options.imputer:
        raise ValueError("A forest fills holes by its own model: drop --imputer.")
    else:
        result = flat_predictions(model, table)
    if options.output is None:
        return delimited_text(result)
    ctreemi.write_table(result, options.output)
    return None


def confirm(options: Namespace) -> str:
    """Test a saved tree's splits on other rows."""
    if options.within and options.fixed is not None:
        raise ValueError("--within gives each cluster a fixed effect already: drop --fixed.")
    tree = _load_tree(options.tree)
    columns = _given(options, *ARGUMENTS, "fixed")
    data = read_for(tree, options, [*columns.values(), *_described(options)])
    settings = columns | {
        "m": options.m,
        "alpha": options.alpha,
        "auxiliary": options.auxiliary,
        "imputation": _imputation(options),
        "seed": options.seed,
        "n_jobs": options.jobs,
    }
    test: Any = ctreemi.confirm_within if options.within else ctreemi.confirm
    found = test(tree, data, **settings)
    if options.plot:
        ctreemi.plots.confirmation(found, options.plot)
    _write_documents(found, data, options)
    if options.save:
        ctreemi.prune_unconfirmed(tree, found).save(options.save)
    tables = {"splits": found.splits, "leaves": found.leaves, "omnibus": found.omnibus}
    if tree.structure.model is not None:
        tables["effects"] = found.effects
    if options.within:
        tables["summary"] = found.summary
    return _json(tables, methods=found.report()) if options.json else str(found)


def missing(options: Namespace) -> str:
    """Show where a file's holes are, and what predicts them."""
    data = read(options)
    if options.plot:
        ctreemi.plots.patterns(data, options.plot)
    lines = [ctreemi.diagnostics.hole_counts(data).round(3).to_string()]
    lines.append(f"\n{ctreemi.diagnostics.complete_share(data):.1%} of the rows are complete.\n")
    patterns = ctreemi.diagnostics.patterns(data)
    for count, holes in zip(patterns.index[:15], patterns.to_numpy(), strict=False):
        lacking = ", ".join(map(str, patterns.columns[holes])) or "nothing"
        lines.append(f"{count:>8,} rows lack {lacking}")
    try:
        test = ctreemi.diagnostics.little_test(data)
        result = f"{test.statistic:.1f} on {test.df} df, {p_text(test.p_value)}"
        lines.append(f"\nLittle's MCAR test: {result}")
    except ValueError as error:
        lines.append(f"\n{error}")
    for row in ctreemi.diagnostics.hole_predictors(data).query("p_value < 0.05").to_dict("records"):
        cause = f"{row['predictor']}, {p_text(row['p_value'])}"
        lines.append(f"Holes in {row['column']} depend on {cause}")
    return "\n".join(lines)


def _one_table(data: Imputations | pd.DataFrame) -> pd.DataFrame:
    if isinstance(data, Imputations):
        raise ValueError(f"The file holds {data.m} imputations, but this needs one table.")
    return data


def _load_tree(path: str) -> Tree:
    tree = ctreemi.load(path)
    if not isinstance(tree, Tree):
        held = "a forest" if isinstance(tree, Forest) else "imputations"
        raise ValueError(f"{path} holds {held}, and not a tree.")
    return tree


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _imputation(options: Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "derived": _by_column(options.derived, "--derived takes COLUMN=FORMULA"),
        "only_if": _by_column(options.only_if, "--only-if takes COLUMN=CONDITION"),
        "by": options.by,
    }
    if options.impute_all and options.only_if:
        raise ValueError("--impute-all takes every column to apply everywhere: drop --only-if.")
    given = {name: value for name, value in settings.items() if value}
    return given | {"only_if": False} if options.impute_all else given


def _by_column(entries: list[str], usage: str) -> dict[str, str | None]:
    texts = {}
    for given in entries:
        name, equals, text = given.partition("=")
        if not equals or text.startswith("=") or name.endswith(("!", "<", ">")):
            raise ValueError(f"{usage}, not {given!r}.")
        texts[name.strip().strip("`")] = text.strip() or None
    return texts


def _control(given: str, flag: str = "--control") -> tuple[str, Any]:
    name, equals, text = given.partition("=")
    if not equals:
        raise ValueError(f"{flag} takes NAME=VALUE, not {given!r}.")
    constants = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf}
    if text.lower() in constants:
        return name, constants[text.lower()]
    with contextlib.suppress(ValueError):
        return name, json.loads(text)
    return name, text


def _present(tree: Tree, data: Any, options: Namespace) -> str:
    if options.save:
        tree.save(options.save)
    if options.plot:
        settings = dict(_control(given, "--plot-options") for given in options.plot_options)
        for name in settings:
            one_of("Each name in --plot-options", name, _PLOT_OPTIONS)
        tree.plot(options.plot, **settings)
    elif options.plot_options:
        raise ValueError("--plot-options needs --plot FILE.")
    _write_documents(tree, data, options)
    if options.json:
        tables = {"splits": tree.splits, "leaves": tree.node_table()}
        if tree.structure.model is not None:
            tables["coefficients"] = tree.coefficients
        return _json(tables, call=tree.info.call, n=tree.info.n_original, methods=tree.report())
    return str(tree)


def _described(options: Namespace) -> list[str]:
    """The columns that the documents describe. Their faults should not wait for the fit."""
    for path in filter(None, (options.leaf_table, options.subgroup_table)):
        from ctreemi.tables._text_table import table_ending

        table_ending(path)
    if options.medians and not options.subgroup_table:
        raise ValueError("--medians needs --subgroup-table.")
    if options.describe and not (options.subgroup_table or options.report):
        raise ValueError("--describe needs --subgroup-table or --report.")
    return [*(options.describe or ()), *options.medians]


def _write_documents(result: "Result", data: Any, options: Namespace) -> None:
    if options.report:
        ctreemi.write_report(result, options.report, data, variables=options.describe)
    if options.leaf_table:
        ctreemi.tables.leaves(result).save(options.leaf_table)
    if options.subgroup_table:
        table = ctreemi.tables.subgroups(result, data, options.describe, medians=options.medians)
        table.save(options.subgroup_table)


def _json(tables: dict[str, pd.DataFrame], **others: Any) -> str:
    # pandas's own JSON would round small p-values to 0.
    records = {
        name: table.astype(object)
        .where(table.notna() & ~table.isin([float("inf"), -float("inf")]), None)
        .to_dict("records")
        for name, table in tables.items()
    }
    return json.dumps(others | records, indent=2, default=str)
