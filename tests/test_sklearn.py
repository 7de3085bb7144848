import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import mixed_table, with_holes
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ctreemi.sklearn import CTreeClassifier, CTreeRegressor, MICEImputer

TABLE = mixed_table(0, 500, ["y", "k"])
X = with_holes(TABLE.drop(columns=["y", "k"]), 0.15)


@parametrize_with_checks(
    [CTreeRegressor(m=3), CTreeClassifier(m=3), CTreeRegressor("ctree"), MICEImputer()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["calibrated", "stacked", "ctree"])
def test_holes_and_categories_in_a_grid_search(method):
    search = GridSearchCV(CTreeRegressor(method, m=3, random_state=0), {"maxdepth": [0, 3]}, cv=3)
    assert search.fit(X, TABLE["y"]).best_params_ == {"maxdepth": 3}
    assert search.best_score_ > 0.25
    assert "g" in search.best_estimator_.tree_.splits["variable"].tolist()


def test_a_pipeline_with_the_imputer():
    pipeline = make_pipeline(MICEImputer(random_state=0), CTreeClassifier("ctree")).fit(
        X, TABLE["k"]
    )
    filled = pipeline[0].transform(X)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)
    assert filled.notna().all(axis=None)
    assert pipeline.classes_.tolist() == ["p", "q", "r"]
    assert pipeline.score(X, TABLE["k"]) > TABLE["k"].value_counts(normalize=True).max()


def test_a_held_out_fold_s_outcomes_change_nothing():
    folds = [(np.arange(250), np.arange(250, 500)), (np.arange(250, 500), np.arange(250))]
    spoiled = TABLE["y"].where(TABLE.index < 250, 99)
    model = CTreeRegressor(m=3, random_state=0)
    first, second = (cross_val_predict(model, X, y, cv=folds)[250:] for y in (TABLE["y"], spoiled))
    assert_allclose(first, second)
