"""`simulate`: a factorial study, on this machine or on a Dask cluster."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._base.checks import listing, proportion, require, whole_number
from ctreemi._base.limits import at_most
from ctreemi._base.parallel import Progress, count_workers
from ctreemi._base.writing import PathLike
from ctreemi.simulation import _defaults as defaults
from ctreemi.simulation import _design as design
from ctreemi.simulation._replicates import Batch, Experiment, Row, condition_key
from ctreemi.simulation._store import FILE_NAME, Store
from ctreemi.simulation._summary import mean_and_error, performance

_OWN_COLUMNS = ("replicate", "method", "measure", "value", "error")
_SUMMARY_COLUMNS = ("mean", "mcse", "runs", "failed")
_LARGEST_BATCH = 50
_MOST_CONDITIONS = 1_000_000


class Study:
    """A study's results. Get one from `simulate` or `open_study`.

    Attributes
    ----------
    results : pandas.DataFrame
        Every measure of every replicate. They are read from disk when first asked for.

    Examples
    --------
    >>> def draw(condition, rng):
    ...     return rng.normal(size=condition["n"])
    >>> def mean(values, rng):
    ...     return {"estimate": values.mean()}
    >>> study = ctreemi.simulate({"n": [10, 40]}, 5, draw, mean, seed=1)
    >>> len(study.results)
    10
    """

    def __init__(
        self,
        store: Store,
        experiment: Experiment | None = None,
        wanted: tuple[list[str], int] | None = None,
    ) -> None:
        self._store, self._experiment, self._wanted = store, experiment, wanted

    @cached_property
    def results(self) -> pd.DataFrame:
        """The factors, replicate, method, measure and value. A failure has an `error` instead."""
        table = self._store.read()
        keys, count = self._wanted or (table["condition"].unique().tolist(), float("inf"))
        table["condition"] = pd.Index(keys).get_indexer(pd.Index(table["condition"]))
        table = table[(table["condition"] >= 0) & (table["replicate"] < count)]
        table = table.sort_values("condition", kind="stable", ignore_index=True)
        factors = pd.DataFrame(map(json.loads, keys), range(len(keys))).iloc[table.pop("condition")]
        return pd.concat([factors.reset_index(drop=True), table], axis=1)

    @property
    def factors(self) -> list[str]:
        """The names of the conditions' factors."""
        return [name for name in self.results.columns if name not in _OWN_COLUMNS]

    @property
    def failures(self) -> pd.DataFrame:
        """The analyses that failed, each with its `error`."""
        return self.results.dropna(subset="error").drop(columns=["measure", "value"])

    def summary(self) -> pd.DataFrame:
        """Average each measure, by condition and method.

        Returns
        -------
        pandas.DataFrame
            Each `mean`, with its Monte Carlo error `mcse`, and the numbers of `runs` and of those
            that `failed`. A factor that is named like one of these gets an underscore: `mean_`.

        Examples
        --------
        >>> study.summary()["runs"].tolist()
        [5, 5]
        """
        return self._by_method(
            lambda _, runs: ((name, *mean_and_error(runs[name].to_numpy())) for name in runs)
        )

    def performance(
        self, truth: float | Callable[[dict[str, Any]], float], alpha: float = 0.05
    ) -> pd.DataFrame:
        """Judge the measure `estimate` against the truth.

        Parameters
        ----------
        truth : float or function
            The true value, or a function from a condition to it.
        alpha : float
            The level of tests, and of intervals that are made from `std_error`.

        Returns
        -------
        pandas.DataFrame
            Laid out as `summary`: bias, empirical SE and MSE; coverage, from `lower` and `upper` or
            `std_error`; and the rejection rate of `p_value`.

        Examples
        --------
        >>> study.performance(truth=0)["measure"].unique().tolist()
        ['bias', 'empirical_se', 'mse']
        """
        if "estimate" not in set(self.results["measure"]):
            raise ValueError("performance needs an analysis that returns a measure 'estimate'.")
        alpha = proportion("alpha", alpha)
        return self._by_method(
            lambda condition, runs: (
                performance(runs, truth(condition) if callable(truth) else truth, alpha)
                if "estimate" in runs
                else ()
            )
        )

    def replay(
        self, condition: Mapping[str, Any], replicate: int, method: str | None = None
    ) -> Any:
        """Run one replicate again, alone.

        Parameters
        ----------
        condition : dict
            Its factors' levels.
        replicate : int
            Its number, from 0.
        method : str, optional
            An analysis to run on its data. Any error is raised.

        Returns
        -------
        object
            The replicate's data; or, with `method`, that analysis of it.

        Examples
        --------
        >>> study.replay({"n": 10}, replicate=3).shape
        (10,)
        """
        if self._experiment is None:
            raise ValueError("replay needs the functions: call simulate with this folder.")
        key, replicate = condition_key(condition), whole_number("replicate", replicate, 0)
        if self._wanted and key not in self._wanted[0]:
            raise ValueError(f"{key} is not one of the study's conditions.")
        data = self._experiment.data(key, replicate)
        if method is None:
            return data
        return self._experiment.analyse(data, key, replicate, method)

    def _by_method(
        self, measure: Callable[..., Iterable[tuple[str, float, float]]]
    ) -> pd.DataFrame:
        names, rows = [*self.factors, "method"], []
        for levels, own in self.results.groupby(names, sort=False, dropna=False):
            failed = own["error"].notna()
            runs = own[~failed].pivot(index="replicate", columns="measure", values="value")
            found = list(measure(dict(zip(self.factors, levels, strict=False)), runs))
            rows += [
                (*levels, *one, len(runs), failed.sum())
                for one in found or [("", math.nan, math.nan)]
            ]
        headings = [_heading(name, names) for name in names]
        return pd.DataFrame(rows, columns=[*headings, "measure", *_SUMMARY_COLUMNS])

    def __repr__(self) -> str:
        return f"Study with {len(self.failures):,} failed analyses\n{self.summary()}"


def simulate(
    conditions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    replicates: int,
    generate: Callable[..., Any] = defaults.generate,
    analyse: Callable[..., Any] | Mapping[str, Callable[..., Any]] = defaults.METHODS,
    *,
    seed: int = 0,
    folder: PathLike | None = None,
    assume_unchanged: bool = False,
    n_jobs: int = 1,
    client: Any = None,
    progress: bool | None = None,
) -> Study:
    """Run every method on `replicates` data sets of every condition.

    Parameters
    ----------
    conditions
        A mapping of factors to their levels, which are crossed; or a list of conditions.
    replicates
        The number of data sets for each condition.
    generate
        `generate(condition, rng)` returns a data set.
    analyse
        `analyse(data, rng)`, or each of a mapping of such methods, returns a number or a mapping of
        measures.
    seed
        Of the whole study.
    folder
        Results are kept here as they come, and the same call resumes or extends the study. It is
        refused if the functions, or values that they use, have changed or cannot be compared.
    assume_unchanged
        Resume it all the same.
    n_jobs, client
        It runs in `n_jobs` processes, or on a Dask `client`. The results are the same.
    progress
        Whether to show a progress bar.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = ctreemi.simulate({"n": [100, 200], "m": [2]}, 2)
    >>> summary = study.summary()
    """
    grid, replicates = _grid(conditions), whole_number("replicates", replicates, 1)
    keys = list(dict.fromkeys(map(condition_key, grid)))
    methods = dict(analyse) if isinstance(analyse, Mapping) else {"analyse": analyse}
    if not methods or not all(map(callable, [generate, *methods.values()])):
        raise TypeError("generate and analyse must be functions.")
    experiment = Experiment(whole_number("seed", seed, 0, 2**128), generate, methods)
    if generate is defaults.generate:
        experiment.data(keys[0], 0)  # a misspelt factor should not fail every replicate in turn
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
    store = Store(folder)
    if folder is not None:
        design.claim(store, experiment, list(grid[0]), assume_unchanged)
    finished = {key: store.finished(key) for key in keys}
    left = sum(replicates - sum(r < replicates for r in done) for done in finished.values())
    workers = count_workers(n_jobs) if client is None else max(sum(client.nthreads().values()), 1)
    size = min(max(left // (50 * workers), min(map(experiment.in_step, keys))), _LARGEST_BATCH)
    batches = _batches(finished, replicates, size)
    bar = Progress(left, "Replicates", progress)
    try:
        for count, rows in _run(experiment, batches, workers, client):
            store.add(rows)
            bar.advance(count)
    finally:
        bar.close()
        if folder is not None and left:
            design.record_end(store, experiment)
    return Study(store, experiment, (keys, replicates))


def open_study(folder: PathLike) -> Study:
    """All the results in a folder so far.

    Parameters
    ----------
    folder
        One that was given to `simulate`.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = ctreemi.simulate({"n": [100], "m": [2]}, 2, folder="study")
    >>> summary = ctreemi.simulation.open_study("study").summary()
    """
    if not Path(folder, FILE_NAME).is_file():
        raise FileNotFoundError(f"There is no study in {folder}.")
    return Study(Store(folder))


def _grid(conditions: Any) -> list[dict[str, Any]]:
    if isinstance(conditions, Mapping):
        levels = [v if pd.api.types.is_list_like(v) else [v] for v in conditions.values()]
        levels = [v if isinstance(v, Sized) else list(v) for v in levels]
        at_most("The factors' combinations", math.prod(map(len, levels)), _MOST_CONDITIONS)
        conditions = [dict(zip(conditions, one, strict=True)) for one in itertools.product(*levels)]
    grid = [dict(condition) for condition in conditions]
    if not grid or any(set(condition) != set(grid[0]) for condition in grid):
        raise ValueError("conditions must give at least one condition, each with the same factors.")
    if clash := [name for name in grid[0] if name in _OWN_COLUMNS]:
        raise ValueError(f"The results have their own column {listing(clash)}. Rename the factor.")
    return grid


def _heading(factor: str, factors: list[str]) -> str:
    heading = factor
    while heading in _SUMMARY_COLUMNS or (heading != factor and heading in factors):
        heading += "_"
    return heading


def _batches(finished: Mapping[str, set[int]], replicates: int, size: int) -> Iterator[Batch]:
    """Across the conditions first, so that partial results and the time left are representative."""
    for start in range(0, replicates, size):
        for key, done in finished.items():
            if left := [r for r in range(start, min(start + size, replicates)) if r not in done]:
                yield Batch(key, left)


def _run(
    experiment: Experiment, batches: Iterator[Batch], workers: int, client: Any
) -> Iterator[tuple[int, list[Row]]]:
    if client is None:
        from joblib import Parallel, delayed

        yield from Parallel(workers, return_as="generator_unordered", batch_size=1)(
            map(delayed(experiment.run), batches)
        )
        return
    # A few tasks ahead of the workers, which keeps the scheduler's memory flat.
    futures = (client.submit(experiment.run, batch, pure=False) for batch in batches)
    pending = require("distributed", "dask").as_completed(
        list(itertools.islice(futures, 4 * workers)), loop=client.loop
    )
    for future in pending:
        room = 4 * sum(client.nthreads().values()) - pending.count()
        pending.update(list(itertools.islice(futures, max(room, 1))))
        yield future.result()
