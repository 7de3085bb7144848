"""The command that grows a forest. Its docstring is its help."""

import re
from argparse import Namespace

import pandas as pd

import ctreemi
from ctreemi.cli._commands import _control, _given, _imputation, _json
from ctreemi.cli._inputs import read


def forest(options: Namespace) -> str:
    """Grow a forest from a file, and print each predictor's importance."""
    if options.survey_weights is not None or options.strata is not None:
        raise ValueError("A forest takes --cluster, but no --survey-weights or --strata.")
    if options.with_rows and not options.save:
        raise ValueError("--with-rows needs --save.")
    quoted, bare = re.findall("`([^`]+)`", options.formula), re.findall(r"[\w.]+", options.formula)
    design = _given(options, "cluster")
    data = read(options, [*quoted, *bare, *options.auxiliary, *design.values()])
    settings = dict(map(_control, options.control)) | design | _given(options, "mtry", "m")
    grown = ctreemi.cforest(
        options.formula,
        data,
        options.ntree,
        auxiliary=options.auxiliary,
        imputation=_imputation(options),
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
        return _json({"importance": table.reset_index()}, n=grown.structure.n, oob_error=error)
    return (
        f"{repr(grown)[1:-1]}\nSquared error out of bag: {grown.oob_error:.4g}\n\n"
        + table.to_string(float_format="{:.3g}".format, index_names=False)
    )
