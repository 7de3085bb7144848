"""The command line's arguments, and its handling of errors."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import ctreemi
from ctreemi._base.checks import in_command_line
from ctreemi._data.node_model import FAMILIES
from ctreemi._impute.methods import METHODS
from ctreemi.cli import _commands as commands
from ctreemi.cli._forest import forest

_FORMATS = "a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or R file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


class _Version(argparse.Action):
    """argparse's own would have every command look the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"ctreemi {ctreemi.__version__}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    setting = in_command_line.set(True)
    try:
        _run(options)
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _complain(str(error) or type(error).__name__)
        return 141 if isinstance(error, BrokenPipeError) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        in_command_line.reset(setting)
    return 0


def _run(options: argparse.Namespace) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _complain(f"warning: {message}")
        result = options.run(options)
    if result is not None:
        _print(result)


def _print(text: str) -> None:
    if sys.stdout is None:
        raise OSError("Cannot print the result: standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        print(text.removesuffix("\n"), flush=True)
    except OSError as error:
        # Python would try the unwritten rest again on exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise type(error)(f"Cannot print the result: {error.strerror}.") from None


def _complain(message: str) -> None:
    if sys.stderr is not None:  # print would take None for standard output
        with contextlib.suppress(OSError):
            print("ctreemi:", *message.split(), file=sys.stderr)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("ctreemi", description="Grow one readable tree from incomplete data.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], str | None]) -> Any:
        own = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        own.set_defaults(run=run)
        return own

    fit = command(commands.fit)
    fit.add_argument("file", nargs="+", help=f"{_FORMATS}, with holes or with imputations")
    fit.add_argument(
        "-f", "--formula", required=True, help='such as "y ~ a + b", "y ~ ." or "y ~ arm | ."'
    )
    fit.add_argument(
        "--method",
        choices=["calibrated", "stacked", "ctree"],
        default="calibrated",
        help="stacked is the published Stack/M; ctree imputes nothing (default: calibrated)",
    )
    _add_inference(fit)
    fit.add_argument(
        "--center-by", metavar="COLUMN", help="centre the outcome in these groups (stacked only)"
    )
    fit.add_argument(
        "--control",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="such as maxdepth=3 minbucket=20 missing=search",
    )
    add = fit.add_argument_group('a model in each node, as in "y ~ arm + age | a + b"').add_argument
    add("--family", choices=FAMILIES, help="(default: it follows the outcome)")
    add("--parm", nargs="+", metavar="TERM", help="test only these terms' coefficients")
    add("--coefficients", metavar="FILE", help="write the leaves' coefficients as a table")
    _add_tree_outputs(fit)
    _add_reading(fit)

    _add_forest(command(forest))

    impute = command(commands.impute)
    impute.add_argument("file", nargs=1, help=_FORMATS)
    impute.add_argument(
        "-o",
        "--output",
        help=".sav for SPSS, .dta for Stata, .ctreemi for this program, or .csv, .tsv, .xlsx "
        "or .parquet in mice's long form (default: CSV on stdout)",
    )
    impute.add_argument("--maxit", type=int, default=5, help="sweeps of each chain (default: 5)")
    impute.add_argument("--method", choices=METHODS, help="for each column that it suits")
    _add_imputing(impute)
    _add_reading(impute)

    predict = command(commands.predict)
    predict.add_argument("tree", help="from fit --save or forest --save")
    predict.add_argument("file", nargs=1, help=_FORMATS)
    predict.add_argument("--imputer", help="imputations of the training table, to fill holes by")
    predict.add_argument("-o", "--output", help="a table file (default: CSV on stdout)")
    _add_reading(predict)

    confirm = command(commands.confirm)
    confirm.add_argument("tree", help="a tree from fit --save")
    confirm.add_argument("file", nargs="+", help="rows that played no part in growing it")
    _add_inference(confirm)
    fixed = confirm.add_mutually_exclusive_group().add_argument
    fixed("--fixed", metavar="COLUMN", help="compare rows only within these groups")
    fixed(
        "--no-fixed",
        action="store_true",
        help="compare rows across the groups within which the tree was grown",
    )
    confirm.add_argument(
        "--within",
        action="store_true",
        help="confirm three ways: robust to --cluster, with its fixed effects, and in each alone",
    )
    confirm.add_argument("--plot", metavar="FILE", help="draw the contrasts")
    _add_documents(confirm)
    confirm.add_argument("--save", metavar="FILE", help="the tree without its unconfirmed splits")
    confirm.add_argument("--json", action="store_true", help="print JSON instead of text")
    _add_reading(confirm)

    missing = command(commands.missing)
    missing.add_argument("file", nargs=1, help=_FORMATS)
    missing.add_argument("--plot", metavar="FILE", help="draw the patterns")
    _add_reading(missing)

    _add_tree_outputs(command(commands.demo))
    return parser


def _add_forest(parser: Any) -> None:
    add = parser.add_argument
    add("file", nargs="+", help=f"{_FORMATS}, with holes or with imputations")
    add("-f", "--formula", required=True, help='such as "y ~ ." or "y ~ a + b"')
    add("--ntree", type=int, default=500, help="the number of trees (default: 500)")
    add("--mtry", type=int, help="the predictors that each node draws")
    add("--conditional", action="store_true", help="importance given the related predictors")
    add("--control", nargs="+", default=[], metavar="NAME=VALUE", help="such as minbucket=20")
    add("--original", metavar="FILE", help="the table with holes, for imputations")
    add("--auxiliary", nargs="+", default=[], metavar="COLUMN", help="only help to impute")
    add("--plot", metavar="FILE", help="draw the importance: .pdf, .svg or .png")
    add("--save", metavar="FILE", help="save the forest, without the table's rows")
    add("--with-rows", action="store_true", help="save the rows too")
    add("--json", action="store_true", help="print JSON instead of text")
    _add_imputing(parser, 10)
    _add_reading(parser)


def _add_imputing(parser: Any, m: int = 30) -> None:
    parser.add_argument("-m", "--m", type=int, help=f"the number of imputations (default: {m})")
    parser.add_argument("--seed", type=int, default=0, help="of the imputations (default: 0)")
    parser.add_argument("--jobs", type=int, default=1, help="threads; -1 for all (default: 1)")
    parser.add_argument(
        "--derived",
        action="append",
        default=[],
        metavar="COLUMN=FORMULA",
        help="compute a column from others, as in 'bmi=kg/m^2'; sums and means are found unasked",
    )
    parser.add_argument(
        "--only-if",
        action="append",
        default=[],
        metavar="COLUMN=CONDITION",
        help="where a column applies, as in 'cigs=smoker == 1'; with no condition, everywhere",
    )
    parser.add_argument(
        "--impute-all",
        action="store_true",
        help="impute a column even for a group of rows that never has it",
    )
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="fit separate imputation models for each group of this column",
    )
    add = parser.add_argument_group("the sampling design").add_argument
    add("--cluster", metavar="COLUMN", help="marks dependent rows: their site, school or person")
    add("--survey-weights", metavar="COLUMN", help="the rows' sampling weights")
    add("--strata", metavar="COLUMN", help="within which the clusters or rows were drawn")


def _add_inference(parser: Any) -> None:
    parser.add_argument("--alpha", type=float, default=0.05, help="(default: 0.05)")
    parser.add_argument("--original", metavar="FILE", help="the table with holes, for imputations")
    parser.add_argument(
        "--auxiliary",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="help to impute; never split on",
    )
    _add_imputing(parser)


def _add_tree_outputs(parser: Any) -> None:
    parser.add_argument("--plot", metavar="FILE", help="draw the tree: .pdf, .svg or .png")
    _add_documents(parser)
    parser.add_argument(
        "--plot-options",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="size, layout, panel, labels, digits, colors or depth, as in layout=sideways",
    )
    parser.add_argument("--save", metavar="FILE", help="save the tree, without the table's rows")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _add_documents(parser: Any) -> None:
    add = parser.add_argument_group("documents; a table is .docx, .tex, .html or .md").add_argument
    add("--report", metavar="FILE", help="write an HTML report")
    add("--leaf-table", metavar="FILE", help="write each subgroup's conditions and outcome")
    add("--subgroup-table", metavar="FILE", help="write who is in each subgroup")
    add("--describe", nargs="+", metavar="COLUMN", help="its variables (default: those split on)")
    add("--medians", nargs="+", default=[], metavar="COLUMN", help="give these medians there")


def _add_reading(parser: Any) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    either = argparse.BooleanOptionalAction
    add("--missing", nargs="+", default=[], metavar="CODE", help="further codes for a hole")
    add("--not-applicable", nargs="+", default=[], metavar="CODE", help="for a skipped question")
    add("--nominal", nargs="+", default=[], metavar="COLUMN", help="numbers that are labels")
    add("--ordered", nargs="+", default=[], metavar="COLUMN[=LOW,...,HIGH]", help="ordered levels")
    add("--sheet", help="of a workbook")
    add("--names", nargs="+", metavar="NAME", help="of the columns, if the file has no header")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    add("--dayfirst", action=either, help="how to read 01/02/2024")
    add("--merge-case", action=either, help="whether m and M are one label")
    add("--numeric", nargs="+", default=[], metavar="COLUMN", help="quantities with leading zeros")
    add("--last-year", type=int, metavar="YEAR", help="the latest that a two-digit year can mean")
    add("--encoding", help="of a file whose text comes out wrong, such as cp1250")
