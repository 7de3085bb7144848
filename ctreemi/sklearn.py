"""scikit-learn estimators. They take NaN, and categories in a pandas frame."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from ctreemi._base.checks import one_of, require
from ctreemi._data.description import describe, descriptions_of
from ctreemi._data.formula import quoted
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import as_array, as_frame, default_names
from ctreemi._fit.ctree import ctree
from ctreemi._fit.from_raw import fit_raw
from ctreemi._forest.growing import cforest
from ctreemi._impute.chained import impute
from ctreemi._impute.new_rows import impute_new

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from sklearn import base, get_config
from sklearn.utils import check_random_state, multiclass, validation

__all__ = [
    "CForestClassifier",
    "CForestRegressor",
    "CTreeClassifier",
    "CTreeRegressor",
    "MICEImputer",
]


class _TakesHoles(base.BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """X under the names that it had in `fit`."""
        if not reset:
            validation.check_is_fitted(self)
        if hasattr(X, "columns"):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validation.validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        default = default_names(self.n_features_in_)
        return as_frame(X).set_axis(list(getattr(self, "feature_names_in_", default)), axis=1)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _outcome(self, y: Any) -> Any:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = validation.column_or_1d(y, warn=True)
        validation.assert_all_finite(y, input_name="y")
        return y

    def _classes(self, y: Any) -> Any:
        """y as categories. Sets `classes_`."""
        y = self._outcome(y)
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return pd.Categorical.from_codes(codes, pd.Index(self.classes_))


def _formula_and_table(frame: pd.DataFrame, y: Any) -> tuple[str, pd.DataFrame]:
    validation.check_consistent_length(frame, y)
    name = "y"
    descriptions = descriptions_of(frame)  # which may still describe a column that was dropped
    while name in frame or name in descriptions:
        name += "_"
    table = pd.concat([frame.reset_index(drop=True), pd.Series(y, name=name)], axis=1)
    return f"{quoted(name)} ~ .", describe(table, descriptions)


class _CTree(_TakesHoles):
    # Under metadata routing, the groups that keep folds apart are the tree's clusters too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        method: str = "calibrated",
        *,
        m: int = 30,
        alpha: float = 0.05,
        minsplit: int = 20,
        minbucket: int = 7,
        maxdepth: int | None = None,
        missing: str | None = None,
        control: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.method, self.m, self.alpha = method, m, alpha
        self.minsplit, self.minbucket, self.maxdepth = minsplit, minbucket, maxdepth
        self.missing, self.control = missing, control
        self.n_jobs, self.random_state = n_jobs, random_state

    def _grow(self, frame: pd.DataFrame, y: Any, sample_weight: Any, groups: Any) -> Self:
        formula, table = _formula_and_table(frame, y)
        limits = ("alpha", "minsplit", "minbucket", "maxdepth")
        options = {key: getattr(self, key) for key in limits}
        if self.missing is not None:
            options["missing"] = self.missing
        options |= self.control or {}
        self.imputations_: Imputations | None = None
        method = one_of("method", self.method, ("calibrated", "stacked", "ctree"))
        if groups is not None:
            if method != "calibrated":
                raise ValueError(
                    "Only method='calibrated' allows for groups, as ctree_mi(cluster=) does. If "
                    "they are only for the folds, call set_fit_request(groups=False)."
                )
            options["cluster"] = as_array(np.asarray(groups), len(frame), "groups")
        if sample_weight is not None:
            weights = as_array(np.asarray(sample_weight, np.float64), len(frame), "sample_weight")
            if not np.any(weights):
                raise ValueError("sample_weight is zero in every row.")
            options["weights" if method == "ctree" else "survey_weights"] = weights
        if method == "ctree":
            self.tree_ = ctree(formula, table, seed=self._seed(), **options)
        else:
            options |= {"method": self.method, "m": self.m, "n_jobs": self.n_jobs or 1}
            self.tree_, self.imputations_ = fit_raw(formula, table, self._seed(), **options)
        return self

    def apply(self, X: Any) -> Any:
        """Place rows in the leaves.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            Each row's leaf id, as `Tree.apply` gives it.

        Examples
        --------
        >>> len(model.apply(air[["Ozone", "Wind"]]))
        153
        """
        frame = self._frame(X, reset=False)
        return self.tree_.apply(frame)


class CTreeRegressor(base.RegressorMixin, _CTree):  # type: ignore[misc]
    """A conditional inference tree for a numeric outcome, kept in `tree_`.

    Parameters
    ----------
    method
        "calibrated" or "stacked", which impute X within `fit`; or "ctree", which does not.
    m
        The number of imputations.
    alpha, minsplit, minbucket, maxdepth
        The controls of `ctree`.
    missing
        A policy for holes. By default, new rows' holes are treated as in `Tree.predict`.
    control
        Any further controls, by name.
    n_jobs
        The number of threads.
    random_state
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from ctreemi.sklearn import CTreeRegressor
    >>> air = ctreemi.datasets.airquality()
    >>> model = CTreeRegressor(m=5, random_state=1).fit(air[["Ozone", "Wind"]], air["Temp"])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.
        y : array
            The numeric outcome, with no hole.
        sample_weight : array, optional
            For "calibrated", `ctree_mi`'s `survey_weights`, so a weight of 2 is not two rows. For
            "ctree", it counts cases. "stacked" takes none.
        groups : array, optional
            For "calibrated" only, `ctree_mi`'s `cluster`.

        Returns
        -------
        self
            With the fitted `tree_`.

        Examples
        --------
        >>> model.fit(air[["Ozone"]], air["Temp"]).tree_.splits["variable"][0]
        'Ozone'
        """
        frame, y = self._frame(X, reset=True), self._outcome(y).astype(np.float64)
        return self._grow(frame, y, sample_weight, groups)

    def predict(self, X: Any) -> Any:
        """Predict the outcome.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            For each row, the mean that `Tree.predict` gives.

        Examples
        --------
        >>> model.predict(air[["Ozone", "Wind"]]).shape
        (153,)
        """
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict(frame))


class CTreeClassifier(base.ClassifierMixin, _CTree):  # type: ignore[misc]
    """A conditional inference tree for classes.

    Parameters
    ----------
    method, m, alpha, minsplit, minbucket, maxdepth, missing, control, n_jobs, random_state
        As for `CTreeRegressor`.

    Examples
    --------
    >>> from ctreemi.sklearn import CTreeClassifier
    >>> air = ctreemi.datasets.airquality()
    >>> model = CTreeClassifier("ctree").fit(air[["Ozone", "Wind"]], air["Temp"] > 80)
    >>> model.classes_.tolist()
    [False, True]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.
        y : array
            The classes, with no hole.
        sample_weight, groups : array, optional
            As in `CTreeRegressor.fit`.

        Returns
        -------
        self
            With the fitted `tree_`, and `classes_`.

        Examples
        --------
        >>> model.fit(air[["Ozone", "Wind"]], air["Month"]).classes_.tolist()
        [5, 6, 7, 8, 9]
        """
        return self._grow(self._frame(X, reset=True), self._classes(y), sample_weight, groups)

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's chance.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            A row for each of X's, and a column for each of `classes_`.

        Examples
        --------
        >>> model.predict_proba(air[["Ozone", "Wind"]]).shape
        (153, 2)
        """
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict_proba(frame))

    def predict(self, X: Any) -> Any:
        """Predict the class.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            Each row's likeliest class.

        Examples
        --------
        >>> model.predict(air[["Ozone", "Wind"]][:2]).tolist()
        [True, True]
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class _CForest(_TakesHoles):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        ntree: int = 500,
        *,
        mtry: int | None = None,
        m: int = 10,
        minsplit: int = 20,
        minbucket: int = 7,
        maxdepth: int | None = None,
        control: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.ntree, self.mtry, self.m, self.control = ntree, mtry, m, control
        self.minsplit, self.minbucket, self.maxdepth = minsplit, minbucket, maxdepth
        self.n_jobs, self.random_state = n_jobs, random_state

    def _grow(self, frame: pd.DataFrame, y: Any, groups: Any) -> Self:
        names = ("ntree", "mtry", "m", "minsplit", "minbucket", "maxdepth")
        options = {name: getattr(self, name) for name in names} | (self.control or {})
        if groups is not None:
            options["cluster"] = as_array(np.asarray(groups), len(frame), "groups")
        formula, table = _formula_and_table(frame, y)
        self.forest_ = cforest(
            formula, table, seed=self._seed(), n_jobs=self.n_jobs or 1, **options
        )
        return self

    @property
    def feature_importances_(self) -> Any:
        """The permutation importance of X's columns. It is computed at each use."""
        validation.check_is_fitted(self)
        names = getattr(self, "feature_names_in_", default_names(self.n_features_in_))
        return self.forest_.variable_importance()["importance"].loc[names].to_numpy()


class CForestRegressor(base.RegressorMixin, _CForest):  # type: ignore[misc]
    """A forest of conditional inference trees for a numeric outcome, kept in `forest_`.

    Parameters
    ----------
    ntree, mtry, m, minsplit, minbucket, maxdepth
        As in `cforest`.
    control
        Any further keywords of `cforest`.
    n_jobs
        The number of threads.
    random_state
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from ctreemi.sklearn import CForestRegressor
    >>> air = ctreemi.datasets.airquality()
    >>> model = CForestRegressor(50, random_state=1).fit(air[["Ozone", "Wind"]], air["Temp"])
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.
        y : array
            The numeric outcome, with no hole.
        groups : array, optional
            `cforest`'s `cluster`.

        Returns
        -------
        self
            With the fitted `forest_`.

        Examples
        --------
        >>> model.fit(air[["Ozone", "Wind"]], air["Temp"], groups=air["Month"]).forest_.ntree
        50
        """
        return self._grow(self._frame(X, reset=True), self._outcome(y).astype(np.float64), groups)

    def predict(self, X: Any) -> Any:
        """Predict the outcome.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            For each row, the mean that `Forest.predict` gives.

        Examples
        --------
        >>> model.predict(air[["Ozone", "Wind"]]).shape
        (153,)
        """
        frame = self._frame(X, reset=False)
        return np.array(self.forest_.predict(frame))


class CForestClassifier(base.ClassifierMixin, _CForest):  # type: ignore[misc]
    """A forest of conditional inference trees for classes, kept in `forest_`.

    Parameters
    ----------
    ntree, mtry, m, minsplit, minbucket, maxdepth, control, n_jobs, random_state
        As for `CForestRegressor`.

    Examples
    --------
    >>> from ctreemi.sklearn import CForestClassifier
    >>> air = ctreemi.datasets.airquality()
    >>> model = CForestClassifier(50).fit(air[["Ozone", "Wind"]], air["Temp"] > 80)
    >>> model.classes_.tolist()
    [False, True]
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.
        y : array
            The classes, with no hole.
        groups : array, optional
            `cforest`'s `cluster`.

        Returns
        -------
        self
            With the fitted `forest_`, and `classes_`.

        Examples
        --------
        >>> model.fit(air[["Ozone", "Wind"]], air["Month"]).classes_.tolist()
        [5, 6, 7, 8, 9]
        """
        return self._grow(self._frame(X, reset=True), self._classes(y), groups)

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's chance.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            A row for each of X's, and a column for each of `classes_`.

        Examples
        --------
        >>> model.predict_proba(air[["Ozone", "Wind"]]).shape
        (153, 2)
        """
        frame = self._frame(X, reset=False)
        return np.array(self.forest_.predict_proba(frame))

    def predict(self, X: Any) -> Any:
        """Predict the class.

        Parameters
        ----------
        X : table or array
            The predictors, which may have holes.

        Returns
        -------
        numpy.ndarray
            Each row's likeliest class.

        Examples
        --------
        >>> model.predict(air[["Ozone", "Wind"]]).dtype
        dtype('bool')
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class MICEImputer(base.OneToOneFeatureMixin, base.TransformerMixin, _TakesHoles):  # type: ignore[misc]
    """Fills holes with one draw from chained equations that were fitted on the training rows.

    It never sees y, so a held-out fold leaks nothing. A frame comes back as a frame, with its
    dtypes. Every hole is filled, even of a question that was not asked. For inference, use `impute`
    and `pool`: one draw understates the error.

    Parameters
    ----------
    maxit, method, predictors, derived
        As in `impute`.
    random_state
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from ctreemi.sklearn import MICEImputer
    >>> filled = MICEImputer(random_state=1).fit_transform(ctreemi.datasets.airquality())
    >>> filled["Ozone"].hasnans
    False
    """

    _output: str | None = None  # scikit-learn has no public way to read what set_output chose

    def __init__(
        self,
        *,
        maxit: int = 5,
        method: Any = None,
        predictors: Any = None,
        derived: Any = None,
        random_state: Any = None,
    ) -> None:
        self.maxit, self.method, self.derived = maxit, method, derived
        self.predictors, self.random_state = predictors, random_state

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns.

        Parameters
        ----------
        transform : str, optional
            A "pandas" or "polars" frame, or the "default". None changes nothing.

        Returns
        -------
        self
            This imputer.

        Examples
        --------
        >>> imputer = MICEImputer().set_output(transform="pandas")
        >>> imputer.fit_transform(filled.to_numpy()).columns[0]
        'x0'
        """
        super().set_output(transform=transform)
        self._output = transform or self._output
        return self

    def __sklearn_clone__(self) -> Any:
        return super().__sklearn_clone__().set_output(transform=self._output)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit each column's model.

        Parameters
        ----------
        X : table or array
            The training rows.
        y : optional
            It is ignored.

        Returns
        -------
        self
            With the training rows' `imputations_`.

        Examples
        --------
        >>> MICEImputer().fit(ctreemi.datasets.airquality()).imputations_.m
        1
        """
        self.imputations_ = impute(
            self._frame(X, reset=True),
            1,
            self.maxit,
            method=self.method,
            predictors=self.predictors,
            derived=self.derived,
            only_if=False,
            seed=self._seed(),
        )
        return self

    def transform(self, X: Any) -> Any:
        """Fill the holes, by the fitted models.

        Parameters
        ----------
        X : table or array
            Rows with the columns that `fit` had.

        Returns
        -------
        table or array
            A completed copy, of X's kind unless `set_output` chose another.

        Examples
        --------
        >>> air = ctreemi.datasets.airquality()
        >>> MICEImputer().fit(air[:100]).transform(air[100:])["Ozone"].hasnans
        False
        """
        frame = self._frame(X, reset=False)
        filled = impute_new(self.imputations_, frame, outcome=None)[0]
        # scikit-learn would convert a Polars frame through one array, and so to one dtype.
        wanted = self._output or get_config()["transform_output"]
        if type(X).__module__.partition(".")[0] == "polars":
            own = _filled_polars(X, filled)
            return own.to_pandas() if wanted == "pandas" else own
        return filled if isinstance(X, pd.DataFrame) or wanted != "default" else filled.to_numpy()


def _filled_polars(X: Any, filled: pd.DataFrame) -> Any:
    """Only the holes are taken from pandas, which has no dtype for some of Polars's columns."""
    import polars as pl

    columns = []
    for given, (_, completed) in zip(X, filled.items(), strict=True):
        column = given.fill_nan(None) if given.dtype.is_float() else given
        if column.has_nulls():
            draws = pl.from_pandas(completed)
            fractional = column.dtype.is_integer() and (completed.dropna() % 1 != 0).any()
            if fractional or column.dtype == pl.Null:
                column = column.cast(draws.dtype)
            # An observed integer may be out of its type's range once it has been a float.
            draws = pl.select(pl.when(column.is_null()).then(draws)).to_series()
            column = column.zip_with(column.is_not_null(), draws.cast(column.dtype))
        columns.append(column)
    return pl.DataFrame(columns)
