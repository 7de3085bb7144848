"""A folder resumes with the same functions and no others, and methods cannot spoil the data."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi import simulation

HEAD = """
import abc, collections, contextlib, dataclasses, datetime, enum, functools, logging, re, typing
import numpy as np, pandas as pd, ctreemi
from numpy.random import normal
from random import random
from scipy import special, stats
from scipy.stats import norm
"""
USES_K = "\ndef f(d, rng): return K"
# Each defines f, which computes something else when $ does.
PROGRAMS = [
    "def f(d, rng): return $",
    "f = [lambda d, rng: 1, lambda d, rng: 2][$ - 1]",
    "def f(d, rng): return [x + $ for x in d]",
    "def f(d, rng): return np.round(d, **dict(a$=1))",
    "def f(d, rng): return np.round(d, a$=1)",
    "def f(d, rng, k=$): return k",
    "def f(d, rng, *, k=$): return k",
    "def f(d, rng): return d in {'a', 'b', 'c', $}",
    "def f(d, rng): return f.k\nf.k = $",
    "def make(k):\n def f(d, rng): return f(d - 1, rng) if d else k\n return f\nf = make($)",
    "f = functools.partial(lambda k, d, rng: k, np.where(np.arange(9999) == 5000, $, 0))",
    "def g(n): return h(n)\ndef h(n): return g(n - 1) if n else $\ndef f(d, rng): return g(2)",
    "@functools.cache\ndef g(): return $\ndef f(d, rng): return g()",
    "@contextlib.contextmanager\ndef K(): yield $" + USES_K,
    "K = np.vectorize(lambda x: x + $)" + USES_K,
    "class A:\n def __init__(s, k): s.k = k\n def go(s, d, rng): return s.k\nf = A($).go",
    "class A:\n __slots__ = 'k'\n def __call__(s, d, rng): return s.k\nf = A()\nf.k = $",
    "class A:\n def __getstate__(s): return {}\nK = A()\nK.k = $" + USES_K,
    "class A(abc.ABC):\n @property\n def k(s): return $\nclass K(A): pass" + USES_K,
    "class K:\n @staticmethod\n def k(): return $" + USES_K,
    "class K:\n @functools.cached_property\n def k(s): return $" + USES_K,
    "@dataclasses.dataclass\nclass K:\n k: list = dataclasses.field(default_factory=lambda: [$])"
    + USES_K,
    "class A(typing.NamedTuple):\n k: int | None\nK = A($)" + USES_K,
    "class K(typing.Generic[typing.TypeVar('T')]):\n k = $" + USES_K,
    "class A(enum.Enum):\n k = $\nK = A.k" + USES_K,
    "K = $\ndef f(d, rng): return d.query('x > @K')",
    "def g(x): return $\nK = 'y ~ g(x)'" + USES_K,
    *(
        f"K = {value}{USES_K}"
        for value in [
            "{'a': [{'x', 'y', 'z', ($,)}], 'b': (normal, random, norm, np.mean, np.exp, len)}",
            "$, special.expit, pd.NA, pd.NaT, np.float64, pd.DataFrame, str.upper",
            "collections.defaultdict(list, a=$), logging.getLogger('a'), re.compile('a'), object()",
            "np.array(['a', $], object)",
            "np.float32($)",
            "np.random.default_rng($)",
            "stats.norm($)",
            "datetime.date(2020, 1, $)",
            "pd.DataFrame({'a': ['x', None], 'b': pd.array([$, None]), 'c': [0.5, np.nan]})",
            "pd.Series([0], pd.MultiIndex.from_tuples([('a', $)]))",
            "pd.Series(pd.Categorical(['a'], ['a', '$']))",
            "pd.Series(pd.date_range('2020-01-0$', periods=2, tz='UTC'))",
            "ctreemi.impute(ctreemi.datasets.airquality(), 2, seed=$)",
            "ctreemi.ctree('Temp ~ .', ctreemi.datasets.airquality(), maxdepth=$)",
            "ctreemi.simulation.METHODS[['single', 'search'][$ - 1]]",
        ]
    ),
]


def nothing(condition, rng):
    return 0


def typed(program, k=1):
    """A function with no source file."""
    namespace = {}
    exec(HEAD + program.replace("$", str(k)), namespace)
    return namespace["f"]


def run(analyse, folder, replicates=1, **options):
    return ctreemi.simulate({"a": 1}, replicates, nothing, analyse, folder=folder, **options)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_folder_takes_only_the_same_computation(program, tmp_path):
    run(typed(program), tmp_path)
    run(typed(program), tmp_path, 2)
    with pytest.raises(ValueError, match=r"different design: .* changed"):
        run(typed(program, 2), tmp_path, 3)
    assert simulation.open_study(tmp_path).results["replicate"].max() == 1


def test_other_processes_resume(tmp_path):
    script = (
        "from test_resuming import *\n"
        "for k, program in enumerate(PROGRAMS): run(typed(program), str(k))"
    )
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    for seed in "12":
        settings = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": path}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=settings, check=True)


def test_comments_layout_and_unused_values_change_nothing(tmp_path):
    before = """
UNUSED = 1
class A:
    def g(s): return 1
    def h(s): return 2
def f(d, rng):
    try: x = A().g() if d else max(d, 2)
    except KeyError: x = None
    if d and x: return x
    return 3
"""
    after = """
def f(d, rng):
    "Now documented."
    try:
        # why
        x = (
            A().g()
            if d
            else max(d, 2)
        )
    except KeyError:
        x = None

    if (d
        and x):
        return x
    return 3
class A:
    "So is this."
    def h(s): return 2
    def g(s): return 1
UNUSED = 2
"""
    run(typed(before), tmp_path)
    assert run(typed(after), tmp_path, 2).results["value"].tolist() == [3, 3]


@pytest.mark.parametrize(
    "program",
    [
        "import mine\ndef f(d, rng): return mine.g()",
        "from mine import g\ndef f(d, rng): return g()",
        "import mine\ndef f(d, rng): return getattr(mine, 'g')()",
        "def f(d, rng):\n import mine\n return mine.g()",
        "def f(d, rng):\n from mine import g\n return g()",
    ],
)
def test_a_change_in_the_user_s_module_is_named(program, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("LIMIT = 1\ndef g(): return LIMIT", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        run(typed(program), tmp_path)
        del sys.modules["mine"]
        assert run(typed(program), tmp_path, 2).results["value"].tolist() == [1, 1]
        sys.modules["mine"].LIMIT = 2
        with pytest.raises(ValueError, match="design: 'LIMIT' changed"):
            run(typed(program), tmp_path)
    finally:
        sys.modules.pop("mine", None)


def test_a_package_installed_in_any_folder_is_not_followed(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text("def g(): return eval('1')", encoding="utf-8")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "RECORD").write_text("theirs.py,,", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    for replicates in (1, 2):
        study = run(typed("import theirs\ndef f(d, rng): return theirs.g()"), tmp_path, replicates)
    assert study.results["value"].tolist() == [1, 1]


def test_what_a_run_does_to_its_own_state_is_no_change(tmp_path):
    program = "SEEN = []\ndef f(d, rng): return SEEN.append(1) or 1"
    analyse = typed(program)
    for replicates, function in enumerate([analyse, analyse, analyse, typed(program)], 1):
        assert len(run(function, tmp_path, replicates).results) == replicates


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("K = (x for x in [1])\ndef f(d, rng): return K and 1", "'K' .*generator"),
        ("K = np.frompyfunc(abs, 1, 1)\ndef f(d, rng): return K(1)", "'K' .*compiled"),
        ("def f(d, rng): return eval('1')", "method 'analyse' .*eval"),
        ("K = 1\ndef f(d, rng): return globals()['K']", "method 'analyse' .*globals"),
    ],
)
def test_what_cannot_be_compared_resumes_only_on_the_user_s_word(program, cause, tmp_path):
    run(typed(program), tmp_path)
    for replicates in (2, 3):
        with pytest.raises(ValueError, match=f"Cannot tell.*{cause}.*assume_unchanged"):
            run(typed(program), tmp_path, replicates)
        study = run(typed(program), tmp_path, replicates, assume_unchanged=True)
        assert study.results["value"].tolist() == [1] * replicates


def test_the_user_s_word_replaces_the_functions_but_not_the_seed_or_methods(tmp_path):
    old, new = (typed(PROGRAMS[0], k) for k in (1, 2))
    run(old, tmp_path)
    run(new, tmp_path, assume_unchanged=True)
    assert run(new, tmp_path, 2).results["value"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="method 'analyse' changed"):
        run(old, tmp_path)
    with pytest.raises(ValueError, match="seed was 0"):
        run(new, tmp_path, seed=1, assume_unchanged=True)
    with pytest.raises(ValueError, match="analyse was"):
        run({"analyse": new, "other": new}, tmp_path, assume_unchanged=True)


def test_a_study_without_digests_resumes_only_on_the_user_s_word(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "study-1.sqlite"
    (tmp_path / "study.sqlite").write_bytes(stored.read_bytes())
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as database:
        seed = int(dict(database.execute("SELECT * FROM design"))["seed"])
    arguments = {"mu": [1, 2]}, 3, lambda condition, rng: condition["mu"], lambda mu, rng: mu
    with pytest.raises(ValueError, match="recorded too little"):
        ctreemi.simulate(*arguments, seed=seed, folder=tmp_path)
    study = ctreemi.simulate(*arguments, seed=seed, folder=tmp_path, assume_unchanged=True)
    assert study.results["value"].tolist() == [1, 1, 1, 2, 2, 2]


def imputations():
    return ctreemi.impute(ctreemi.datasets.airquality(), 2, seed=1)


@pytest.mark.parametrize(
    ("make", "cells"),
    [
        (lambda: pd.Series([1.0]), lambda d: d),
        (lambda: {"a": [[1.0]]}, lambda d: d["a"][0]),
        (lambda: (pd.DataFrame({"a": [1.0]}), np.ones(1)), lambda d: d[1]),
        (lambda: (pd.DataFrame({"a": [[1.0]], "b": "x"}),), lambda d: d[0]["a"][0]),
        (lambda: pd.Series([np.ones(1), np.ones(1)]), lambda d: d[0]),
        (lambda: (threading.Lock(), [1.0]), lambda d: d[1]),
        (imputations, lambda d: d.columns[0].fills[0]),
    ],
)
def test_no_method_sees_what_another_changed(make, cells):
    def spoil(data, rng):
        first = cells(data)[0]
        cells(data)[0] = -5
        return first

    study = ctreemi.simulate({"a": 1}, 1, lambda *_: make(), {"a": spoil, "b": spoil})
    assert study.results["value"].tolist() == [cells(make())[0]] * 2


def test_the_default_sample_is_imputed_once_and_cannot_be_spoiled(monkeypatch):
    def spoil(sample, rng):
        sample.data.loc[:, "y"] = 0.0
        sample.test.loc[:, "y"] = 0.0
        sample.imputations.columns[0].fills[:] = 0
        return 0

    def counted(*arguments, **options):
        calls.append(1)
        return ctreemi.impute(*arguments, **options)

    grid, calls = {"n": 200, "m": 3}, []
    methods = {"stacked": simulation.METHODS["stacked"]}
    expected = ctreemi.simulate(grid, 1, analyse=methods).results["value"].tolist()
    monkeypatch.setattr("ctreemi._impute.interactions.impute", counted)
    found = ctreemi.simulate(grid, 1, analyse={"a": spoil, "b": spoil, **methods}).results
    assert found["value"].tolist() == [0, 0, *expected]
    assert len(calls) == 1


def test_factors_named_like_a_summary_s_columns():
    grid = {"mean": [3, 4], "mean_": 0, "runs": 9}
    study = ctreemi.simulate(grid, 2, lambda c, _: c["mean"], lambda d, _: {"estimate": 2 * d})
    summary = study.summary()[["mean__", "mean_", "runs_", "mean", "runs"]]
    assert summary.to_numpy().tolist() == [[3, 0, 9, 6, 2], [4, 0, 9, 8, 2]]
    bias = study.performance(lambda condition: condition["mean"]).query("measure == 'bias'")
    assert bias["mean"].tolist() == [3, 4]
