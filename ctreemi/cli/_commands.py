"""What each command does, and the text that it prints. A docstring here is that command's help."""

import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import ctreemi
from ctreemi._base.checks import CtreemiWarning, listing, one_of, option, warn
from ctreemi._data.design import design_of_table
from ctreemi._data.formula import quoted
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import ARGUMENTS
from ctreemi._fit.from_raw import fit_raw
from ctreemi._fit.independence import warn_of_groups_in
from ctreemi._fit.preparation import DEFAULT_M
from ctreemi._forest.forest import Forest, flat_predictions
from ctreemi._io.write import delimited_text, format_of
from ctreemi._tree.prediction.predictions import flat_table
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import p_text
from ctreemi.cli._inputs import protect_inputs, read, read_for
from ctreemi.cli._json import json_text
from ctreemi.cli._options import given_options, imputation_settings, name_and_value, names_in

if TYPE_CHECKING:
    from ctreemi.tables._results import Result

_PLOT_OPTIONS = ("size", "layout", "panel", "labels", "digits", "colors", "depth")


def fit(options: Namespace) -> str:
    """Grow a tree from a file, and print it."""
    design, centring = given_options(options, *ARGUMENTS), given_options(options, "center_by")
    for method, given in (("calibrated", design), ("stacked", centring)):
        if given and options.method != method:
            raise ValueError(f"{option(next(iter(given)))} needs --method {method}.")
    if options.coefficients:
        format_of(options.coefficients)  # a wrong ending should not wait for the fit
        if "|" not in re.sub("`[^`]+`", "", options.formula):
            raise ValueError("--coefficients needs a model in the formula, as in 'y ~ arm | x'.")
    named = [*names_in(options.formula), *options.auxiliary, *_described(options)]
    plotting = _plot_settings(options)
    data = read(options, [*named, *(design | centring).values()])
    control = {"alpha": options.alpha, **dict(map(name_and_value, options.control))}
    control |= design | centring | given_options(options, "family", "parm")
    imputing = {"m": options.m, "auxiliary": options.auxiliary, "n_jobs": options.jobs}
    imputing["imputation"] = imputation_settings(options)
    if options.method == "ctree" or isinstance(data, Imputations):
        _refuse_imputing(options)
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
    return _present(tree, data, plotting, options)


def _refuse_imputing(options: Namespace) -> None:
    for name in ("derived", "only_if", "impute_all", "by"):
        if getattr(options, name):
            raise ValueError(
                f"{option(name)} is a setting for imputing, but nothing is imputed here."
            )
    if options.auxiliary and options.method != "calibrated":
        raise ValueError(
            "--auxiliary helps to impute, but nothing is imputed here. To keep a column out of the "
            f"tree, write '. - {quoted(options.auxiliary[0])}' in the formula."
        )


def demo(options: Namespace) -> str:
    """Grow the tree of New York's 1973 ozone readings."""
    protect_inputs(options)
    _described(options)
    plotting = _plot_settings(options)
    tree = ctreemi.ctree_mi("Ozone ~ .", ctreemi.datasets.airquality(), seed=1)
    return _present(tree, None, plotting, options)


def impute(options: Namespace) -> str | None:
    """Impute a file's holes several times."""
    saves = options.output is not None and Path(options.output).suffix.lower() == ".ctreemi"
    if options.output is not None and not saves:
        format_of(options.output)  # a wrong ending should not wait for the imputation
    design = given_options(options, *ARGUMENTS)
    imputations = ctreemi.impute(
        _one_table(read(options, design.values())),
        DEFAULT_M if options.m is None else options.m,
        options.maxit,
        method=options.method,
        **imputation_settings(options),
        **design,
        seed=options.seed,
        n_jobs=options.jobs,
    )
    if not saves and Path(options.output or "").suffix.lower() not in (".sav", ".parquet"):
        _warn_of_lost_order(imputations)
    if options.output is None:
        return delimited_text(imputations.to_long(include_original=True))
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
    if options.output is not None:
        format_of(options.output)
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
    if options.within and (options.fixed is not None or options.no_fixed):
        flag = "--no-fixed" if options.no_fixed else "--fixed"
        raise ValueError(f"--within gives each cluster a fixed effect already: drop {flag}.")
    tree = _load_tree(options.tree)
    columns = given_options(options, *ARGUMENTS, "fixed")
    data = read_for(tree, options, [*columns.values(), *options.auxiliary, *_described(options)])
    settings = columns | {
        "m": options.m,
        "alpha": options.alpha,
        "auxiliary": options.auxiliary,
        "imputation": imputation_settings(options),
        "seed": options.seed,
        "n_jobs": options.jobs,
    }
    if options.no_fixed:
        settings["fixed"] = False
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
    return json_text(tables, methods=found.report()) if options.json else str(found)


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


def _plot_settings(options: Namespace) -> dict[str, Any]:
    if options.plot_options and not options.plot:
        raise ValueError("--plot-options needs --plot FILE.")
    settings = dict(name_and_value(given, "--plot-options") for given in options.plot_options)
    for name in settings:
        one_of("Each name in --plot-options", name, _PLOT_OPTIONS)
    return settings


def _present(tree: Tree, data: Any, plotting: dict[str, Any], options: Namespace) -> str:
    if options.save:
        tree.save(options.save)
    if options.plot:
        tree.plot(options.plot, **plotting)
    _write_documents(tree, data, options)
    if options.json:
        tables = {"splits": tree.splits, "leaves": tree.node_table()}
        if tree.structure.model is not None:
            tables["coefficients"] = tree.coefficients
        return json_text(tables, call=tree.info.call, n=tree.info.n_original, methods=tree.report())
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
