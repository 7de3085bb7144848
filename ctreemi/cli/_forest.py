"""The command that grows a forest. Its docstring is its help."""

from argparse import Namespace

import pandas as pd

import ctreemi
from ctreemi.cli._inputs import read
from ctreemi.cli._json import json_text
from ctreemi.cli._options import given_options, imputation_settings, name_and_value, names_in


def forest(options: Namespace) -> str:
    """Grow a forest from a file, and print each predictor's importance."""
    if options.survey_weights is not None or options.strata is not None:
        raise ValueError("A forest takes --cluster, but no --survey-weights or --strata.")
    if options.with_rows and not options.save:
        raise ValueError("--with-rows needs --save.")
    design = given_options(options, "cluster")
    data = read(options, [*names_in(options.formula), *options.auxiliary, *design.values()])
    settings = dict(map(name_and_value, options.control))
    settings |= design | given_options(options, "mtry", "m")
    grown = ctreemi.cforest(
        options.formula,
        data,
        options.ntree,
        auxiliary=options.auxiliary,
        imputation=imputation_settings(options),
        seed=options.seed,
        n_jobs=options.jobs,
        **settings,
    )
    table = grown.variable_importance(options.conditional)
    if options.save:
        grown.save(options.save, options.with_rows)
    if options.plot:
        ctreemi.plots.importance(table, options.plot)
    if options.json:
        error = None if pd.isna(grown.oob_error) else grown.oob_error
        return json_text({"importance": table.reset_index()}, n=grown.structure.n, oob_error=error)
    return (
        f"{repr(grown)[1:-1]}\nSquared error out of bag: {grown.oob_error:.4g}\n\n"
        + table.to_string(float_format="{:.3g}".format, index_names=False)
    )
