"""A grown forest."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.checks import flag, number
from ctreemi._base.limits import check_result_size
from ctreemi._base.parallel import Progress, Report, count_workers, run_shares
from ctreemi._base.writing import PathLike
from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.encoding import decode
from ctreemi._data.survival import is_survival
from ctreemi._data.tables import Table
from ctreemi._forest.cells import cell_trees
from ctreemi._forest.filling import Filler, fit_filler
from ctreemi._forest.importance import importance_table
from ctreemi._forest.neighbours import Neighbours
from ctreemi._forest.parts import DRAWS, Training, Woods, grove_of, n_targets, read_rows
from ctreemi._tree.prediction.predictions import NO_CLASSES, labelled, read_quantiles, read_times
from ctreemi._tree.responses.base import NEEDS_A_QUANTITY, Curve
from ctreemi._tree.responses.survival import kaplan_meier

_CELLS_AT_ONCE = 2**22


class Forest:
    """What `cforest` returns. docs/forests.md gives its methods.

    Each way to predict takes a table, or an array with every predictor in order. Holes, unseen
    levels and absent columns are filled by draws given the row's other predictors. Without `data`,
    each training row is predicted by the trees that learnt nothing from it: *out of bag*.

    Attributes
    ----------
    n_jobs : int
        How many threads predict and permute.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> forest = ctreemi.cforest("Ozone ~ .", air, 100, seed=1)
    >>> forest
    <Forest: Ozone ~ .; 100 trees with mtry 3, on 116 rows in 10 imputations>
    """

    def __init__(
        self,
        woods: Woods,
        training: Training | None,
        filler: Filler | None = None,
        oob_error: float | None = None,
        n_jobs: int = 1,
    ) -> None:
        """The filler and the error are found from `training` when they are first needed."""
        self.structure, self.n_jobs = woods, n_jobs
        self._training, self._filler, self._oob_error = training, filler, oob_error
        self._outcome = woods.outcomes[0].variable
        self._grove = grove_of(woods.trees, woods.predictors, n_targets(self._outcome))

    @property
    def ntree(self) -> int:
        """The number of trees."""
        return self._grove.count

    @property
    def has_rows(self) -> bool:
        """Whether it has its training rows, which a saved forest lacks unless they were asked."""
        return self._training is not None

    @property
    def oob_error(self) -> float:
        """The mean squared error out of bag: of the number, the class shares or the log-rank score.

        For classes this is the Brier score. Of two, only the second counts.
        """
        if self._oob_error is None:
            losses = ((self._means(None)[0] - self._rows.targets) ** 2).sum(axis=1)
            losses = losses[~np.isnan(losses)]
            self._oob_error = float(losses.mean()) if len(losses) else np.nan
        return self._oob_error

    def predict(self, data: Table | None = None) -> Any:
        """Each row's mean, most likely class, or median survival time.

        Parameters
        ----------
        data : table or array, optional
            New rows. By default the training rows, out of bag.

        Returns
        -------
        Series or ndarray
            An array gives an array. A median that is not reached is inf.

        Examples
        --------
        >>> air = ctreemi.datasets.airquality()
        >>> ctreemi.cforest("Ozone ~ .", air, 50).predict(air).hasnans
        False
        """
        if is_survival(self.structure.outcomes):
            found, labels = self._from_curves(data, lambda curve: curve.median, 1)
            values = found[:, 0]
        elif self._outcome.is_categorical:
            shares, labels = self._shares(data)
            best = np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(axis=1))
            values = decode(self._outcome, best)
        else:
            means, labels = self._means(data)
            values = decode(self._outcome, means[:, 0])
        return labelled({self._outcome.name: values}, labels)

    def predict_proba(self, data: Table | None = None) -> Any:
        """The class shares of each row's leaves, averaged over the trees.

        Parameters
        ----------
        data : table or array, optional
            New rows. By default the training rows, out of bag.

        Returns
        -------
        DataFrame or ndarray
            A column for each level.

        Examples
        --------
        >>> air = ctreemi.datasets.airquality()
        >>> list(ctreemi.cforest("factor(Month) ~ Temp", air, 50).predict_proba(air))
        [5, 6, 7, 8, 9]
        """
        if not self._outcome.is_categorical:
            raise ValueError(NO_CLASSES)
        shares, labels = self._shares(data)
        if isinstance(labels, range):
            return shares
        return pd.DataFrame(shares, labels, list(self._outcome.levels))

    def predict_quantiles(
        self, data: Table | None = None, quantiles: ArrayLike = (0.1, 0.5, 0.9)
    ) -> pd.DataFrame:
        """Quantiles of a numeric outcome, among the training rows that share each row's leaves.

        Parameters
        ----------
        data : table or array, optional
            New rows. By default the training rows, out of bag.
        quantiles : array-like
            Numbers from 0 to 1.

        Returns
        -------
        DataFrame
            A column for each quantile.

        Examples
        --------
        >>> air = ctreemi.datasets.airquality()
        >>> ctreemi.cforest("Ozone ~ .", air, 50).predict_quantiles(air, [0.05, 0.95]).shape
        (153, 2)
        """
        if self._outcome.is_categorical or is_survival(self.structure.outcomes):
            raise ValueError(NEEDS_A_QUANTITY)
        shares = read_quantiles(quantiles)
        measure = partial(self._neighbours.quantiles, shares=shares)
        found, labels = self._from_leaves(data, measure, len(shares))
        pairs = zip(shares, found.T, strict=True)
        return pd.DataFrame({share: decode(self._outcome, x) for share, x in pairs}, labels)

    def predict_survival(self, data: Table | None, times: ArrayLike) -> pd.DataFrame:
        """The Kaplan-Meier curve of the training rows that share each row's leaves.

        Parameters
        ----------
        data : table, array or None
            New rows, or None for the training rows, out of bag.
        times : array-like
            In the units of the outcome.

        Returns
        -------
        DataFrame
            The chance of surviving past each time.

        Examples
        --------
        >>> air = ctreemi.datasets.airquality().assign(seen=1)
        >>> forest = ctreemi.cforest("Surv(Wind, seen) ~ Temp", air, 50)
        >>> forest.predict_survival(air, [5, 10]).shape
        (153, 2)
        """
        self._need_survival()
        grid = read_times(times)
        found, labels = self._from_curves(data, lambda curve: curve.at(grid), len(grid))
        return pd.DataFrame(found, labels, grid)

    def predict_risk(self, data: Table | None = None) -> Any:
        """For survival: the events per row in each row's leaves, less those expected of anyone.

        It ranks rows by their risk, and needs no training rows.

        Parameters
        ----------
        data : table or array, optional
            New rows. By default the training rows, out of bag.

        Returns
        -------
        Series or ndarray

        Examples
        --------
        >>> air = ctreemi.datasets.airquality().assign(seen=1)
        >>> ctreemi.cforest("Surv(Wind, seen) ~ Temp", air, 50).predict_risk(air).name
        'risk'
        """
        self._need_survival()
        means, labels = self._means(data)
        return labelled({"risk": -means[:, 0]}, labels)

    def variable_importance(
        self, conditional: bool = False, threshold: float = 0.95, progress: bool | None = None
    ) -> pd.DataFrame:
        """How much a tree's squared error out of bag rises when each predictor is permuted.

        Only observed cells are permuted, so a predictor loses no importance for having holes.

        Parameters
        ----------
        conditional : bool
            Permute among rows that are alike in the related predictors. This measures what a
            predictor adds to those.
        threshold : float
            Two predictors are related if 1 - p of their test of association exceeds this. The
            rows are divided into cells for as long as such a test, adjusted, does so too.
        progress : bool, optional
            Whether to show a bar. By default a long run on a terminal does.

        Returns
        -------
        DataFrame
            By variable, the most important first: `importance`, `std_error`, the 95% interval's
            `lower` and `upper`, and the share of its cells that were `observed`.

        Examples
        --------
        >>> forest = ctreemi.cforest("Ozone ~ .", ctreemi.datasets.airquality(), 100, seed=1)
        >>> sorted(forest.variable_importance(conditional=True).index[:2])
        ['Temp', 'Wind']
        """
        rows, m, cells = self._rows, self.structure.m, None
        level = 1 - number("threshold", threshold, 0, 1)
        if flag("conditional", conditional):
            cells = cell_trees(rows, self._fitted_filler, level, self.n_jobs, progress)
        filler = self._fitted_filler if any(x.n_imputed for x in rows.predictors) else None
        return importance_table(self._grove, rows, m, filler, cells, self.n_jobs, progress)

    def save(self, path: PathLike, with_rows: bool = False) -> None:
        """Write a file for `load`. docs/forests.md says what it holds.

        Parameters
        ----------
        path : str or Path
            The file to write.
        with_rows : bool
            Add the training rows, which quantiles, survival curves and medians, importance and
            out-of-bag predictions need.

        Examples
        --------
        >>> ctreemi.cforest("Ozone ~ .", ctreemi.datasets.airquality(), 50).save("forest.ctreemi")
        >>> ctreemi.load("forest.ctreemi").ntree
        50
        """
        from ctreemi._io.saved.forests import save_forest  # files are a layer above forests

        training = self._rows if flag("with_rows", with_rows) else None
        save_forest(path, self.structure, training, self._fitted_filler, self.oob_error)

    def __repr__(self) -> str:
        woods = self.structure
        imputed = f" in {woods.m} imputations" if woods.m > 1 else ""
        return (
            f"<Forest: {woods.formula}; {self.ntree:,} trees with mtry {woods.mtry}, "
            f"on {woods.n:,} rows{imputed}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Forest, (self.structure, self._training, self._filler, self._oob_error, self.n_jobs)

    @property
    def _rows(self) -> Training:
        if self._training is None:
            raise ValueError("This needs the forest's training rows: save it with_rows=True.")
        return self._training

    @property
    def _fitted_filler(self) -> Filler:
        if self._filler is None:
            self._filler = fit_filler(self.structure, self._rows)
        return self._filler

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.structure, self._grove, self._rows)

    def _need_survival(self) -> None:
        if not is_survival(self.structure.outcomes):
            raise ValueError("This needs a forest whose outcome is Surv(time, event).")

    def _read(self, data: Table | None) -> tuple[Floats, Flags, Any]:
        if data is None:
            return self._rows.observed(), self._rows.asked, self._rows.labels
        return read_rows(self.structure, data)

    def _passes(self, x: Floats, asked: Flags) -> Iterator[tuple[Indices, range, Floats]]:
        """Some rows, some trees, and those rows as those trees see them: with no holes."""
        lacks = np.isnan(x).any(axis=1)
        whole, lacking = np.flatnonzero(~lacks), np.flatnonzero(lacks)
        yield whole, range(self.ntree), x[whole]
        if len(lacking):
            filled = x[lacking]
            holes, fills = self._fitted_filler.draw(filled, asked[lacking])
            cells = np.flatnonzero(holes)
            for draw in range(min(DRAWS, self.ntree)):
                filled.put(cells, fills[:, draw])
                yield lacking, range(draw, self.ntree, DRAWS), filled

    def _in_blocks(self, n: int, size: int, work: Callable[[slice], None]) -> None:
        size = max(min(size, -(-n // count_workers(self.n_jobs))), 1)

        def run(share: range, report: Report) -> None:
            for block in share:
                work(slice(block * size, min(block * size + size, n)))
                report(1)

        if count := -(-n // size):
            run_shares(run, count, self.n_jobs, Progress(count, "Predicting", None))

    def _means(self, data: Table | None) -> tuple[Floats, Any]:
        x, asked, labels = self._read(data)
        bags = self._rows.seen() if data is None else None
        votes = np.zeros((len(x), self._grove.width + 1))

        def vote(block: slice) -> None:
            for rows, trees, filled in self._passes(x[block], asked[block]):
                rows = rows + block.start
                votes[rows] += self._grove.votes(trees, filled, bags, rows)

        self._in_blocks(len(x), _CELLS_AT_ONCE // max(x.shape[1], 64), vote)
        return votes[:, :-1] / np.where(votes[:, -1:] > 0, votes[:, -1:], np.nan), labels

    def _shares(self, data: Table | None) -> tuple[Floats, Any]:
        means, labels = self._means(data)
        return np.hstack([1 - means, means]) if len(self._outcome.levels) == 2 else means, labels

    def _from_leaves(
        self, data: Table | None, measure: Callable[[NDArray[np.int32]], Floats], width: int
    ) -> tuple[Floats, Any]:
        """`measure` takes trees x rows: each row's leaf, or -1 where the tree may not judge it."""
        bags = self._rows.seen() if data is None else None
        x, asked, labels = self._read(data)
        check_result_size(len(x), width, "times or quantiles")
        found = np.empty((len(x), width))

        def weigh(block: slice) -> None:
            own = np.arange(block.start, block.stop)
            leaves = np.empty((self.ntree, len(own)), np.int32)
            for rows, trees, filled in self._passes(x[block], asked[block]):
                leaves[trees.start :: trees.step, rows] = self._grove.leaves(trees, filled)
            if bags is not None:
                leaves[bags.take(own // 8, axis=1) >> (own % 8).astype(np.uint8) & 1 == 1] = -1
            found[block] = measure(leaves)

        self._in_blocks(len(x), _CELLS_AT_ONCE // max(x.shape[1], self.ntree, width), weigh)
        return found, labels

    def _from_curves(
        self, data: Table | None, measure: Callable[[Curve], Any], width: int
    ) -> tuple[Floats, Any]:
        neighbours = self._neighbours
        outcomes = np.array([column.values for column in self._rows.outcomes])

        def of_curves(leaves: NDArray[np.int32]) -> Floats:
            found = np.full((leaves.shape[1], width), np.nan)
            for i, (rows, weights) in enumerate(neighbours.of(leaves)):
                if len(rows):
                    time, event, *start = outcomes[:, rows]
                    found[i] = measure(kaplan_meier(time, event, weights, *start))
            return found

        return self._from_leaves(data, of_curves, width)


def flat_predictions(forest: Forest, data: pd.DataFrame) -> pd.DataFrame:
    """Each row's predictions, under names that suit a file."""
    outcomes = forest.structure.outcomes
    parts: list[pd.DataFrame] = []
    if forest.has_rows or not is_survival(outcomes):
        parts.append(forest.predict(data).to_frame().add_prefix("predicted_"))
    if is_survival(outcomes):
        parts.append(forest.predict_risk(data).to_frame())
    elif outcomes[0].variable.is_categorical:
        parts.append(forest.predict_proba(data).add_prefix(f"share_{outcomes[0].variable.name}_"))
    return pd.concat(parts, axis=1)
