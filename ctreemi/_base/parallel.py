"""Seeds, and threads over kernels that hold no GIL."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ctreemi._base.checks import whole_number

Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None
Report: TypeAlias = Callable[[int], None]
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0


def seed_sequence(seed: Seed) -> np.random.SeedSequence:
    if isinstance(seed, np.random.SeedSequence):
        return seed
    if isinstance(seed, np.random.Generator):
        return np.random.SeedSequence(seed.integers(2**63, size=2).tolist())
    return np.random.SeedSequence(None if seed is None else whole_number("seed", seed, 0, 2**128))


def generator(seed: Seed) -> np.random.Generator:
    return (
        seed
        if isinstance(seed, np.random.Generator)
        else np.random.default_rng(seed_sequence(seed))
    )


def task_seeds(seed: Seed, count: int) -> NDArray[np.uint64]:
    """One seed for each task. Asking for more leaves the earlier ones as they were."""
    return np.asarray(seed_sequence(seed).generate_state(count, np.uint64), np.uint64)


def count_workers(n_jobs: int) -> int:
    return (os.cpu_count() or 1) if n_jobs == -1 else whole_number("n_jobs", n_jobs, 1, 4096)


class Progress:
    """A bar on stderr that appears once a run has proved long. `show=None` needs a terminal."""

    def __init__(self, total: int, label: str, show: bool | None) -> None:
        self._total, self._label, self._show = total, label, show
        self._done, self._started = 0, time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()
        self._closed = False

    def advance(self, amount: int) -> None:
        with self._lock:
            if self._closed:
                raise InterruptedError("The run was stopped.")
            self._done += amount
            if self._bar is not None:
                self._bar.update(amount)
            elif self._show or (
                self._show is None and time.monotonic() - self._started > _QUIET_SECONDS
            ):
                from tqdm.auto import tqdm

                self._bar = tqdm(
                    desc=self._label,
                    total=self._total,
                    initial=self._done,
                    leave=False,
                    disable=False if self._show else None,
                )

    def close(self) -> None:
        """Also stops each worker at its next report."""
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.close()


class _SingleThreadedBlas:
    """Holds BLAS to one thread, whose rounding then cannot depend on how many there are.

    The limit is the whole process's, so runs in several threads must share one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []  # the libraries that had more threads

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                # threadpoolctl's `limit` also describes each library, which a small run would feel.
                self._before = [(one, n) for one in _blas() if (n := one.get_num_threads()) != 1]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, n_threads in self._before:
                    library.set_num_threads(n_threads)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


single_threaded_blas = _SingleThreadedBlas()


def run_shares(
    work: Callable[[range, Report], Result], n_tasks: int, n_jobs: int, progress: Progress
) -> list[Result]:
    """Deal the tasks among threads, each of which makes one call to `work`."""
    workers = min(count_workers(n_jobs), n_tasks)
    shares = [range(first, n_tasks, workers) for first in range(workers)]
    if workers == 1:
        with single_threaded_blas, closing(progress):
            return [work(shares[0], progress.advance)]
    with single_threaded_blas, ThreadPoolExecutor(workers) as pool, closing(progress):
        futures = [pool.submit(work, share, progress.advance) for share in shares]
        for future in wait(futures, return_when="FIRST_EXCEPTION").done:
            future.result()
        return [future.result() for future in futures]
