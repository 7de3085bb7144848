import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from samples import mixed_table, with_holes
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ctreemi._data.description import Description, describe
from ctreemi.sklearn import CTreeClassifier, CTreeRegressor, MICEImputer

TABLE = mixed_table(0, 500, ["y", "k"])
X = with_holes(TABLE.drop(columns=["y", "k"]), 0.15)


@parametrize_with_checks(
    [CTreeRegressor(m=3), CTreeClassifier(m=3), CTreeRegressor("ctree"), MICEImputer()],
    expected_failed_checks=lambda estimator: (
        {"check_sample_weight_equivalence_on_dense_data": "a survey weight of 2 is not two rows"}
        if getattr(estimator, "method", None) == "calibrated"
        else {}
    ),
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


def test_weights_and_groups_are_routed_to_the_design():
    groups, weights = np.arange(500) // 10, np.random.default_rng(0).uniform(1, 5, 500)
    with sklearn.config_context(enable_metadata_routing=True):
        model = CTreeRegressor(m=3, maxdepth=0).set_fit_request(sample_weight=True)
        found = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            TABLE["y"],
            cv=GroupKFold(2),
            params={"groups": groups, "sample_weight": weights},
            return_estimator=True,
            return_indices=True,
        )
    fitted, rows = found["estimator"][0], found["indices"]["train"][0]
    assert fitted.tree_.node_table()["n_clusters"].tolist() == [25]
    assert_allclose(fitted.predict(X[:1]), np.average(TABLE["y"][rows], weights=weights[rows]))
    for method in ("stacked", "ctree"):
        with pytest.raises(ValueError, match="ctree_mi"):
            CTreeRegressor(method).fit(X, TABLE["y"], groups=groups)


def without(column, row):
    return column.gather(pl.Series([None if i == row else i for i in range(len(column))]))


def polars_table():
    rng = np.random.default_rng(1)
    whole = pl.Series(rng.integers(1, 9, 80))
    words = pl.Series(rng.choice(["a", "b", "c"], 80))
    columns = {
        "single": (whole / 7).cast(pl.Float32),
        "small": whole.shuffle(1).cast(pl.Int8),
        "large": whole.shuffle(2) + 2**60,
        "flag": whole.shuffle(3) > 4,
        "date": whole.shuffle(4).cast(pl.Date),
        "moment": (whole.shuffle(5) * 10**9).cast(pl.Datetime("ms", "UTC")),
        "text": words,
        "category": words.shuffle(1).cast(pl.Categorical),
        "enum": words.shuffle(2).cast(pl.Enum(["c", "b", "a"])),
    }
    return pl.DataFrame({name: without(one, k) for k, (name, one) in enumerate(columns.items())})


@pytest.mark.parametrize("output", ["default", "polars", "pandas"])
def test_a_polars_frame_keeps_its_dtypes_and_observed_cells(output):
    table = polars_table()
    filled = MICEImputer(random_state=0).set_output(transform=output).fit_transform(table)
    if output == "pandas":
        pd.testing.assert_frame_equal(
            filled[9:].reset_index(drop=True), table[9:].to_pandas(), check_categorical=False
        )
        assert filled.notna().all(axis=None)
    else:
        assert filled.schema == table.schema
        assert filled[9:].equals(table[9:])
        assert len(filled.drop_nulls()) == 80


def test_the_chosen_output_outlives_cloning_and_overrides_the_global_one():
    table = polars_table()
    chosen = MICEImputer(random_state=0).set_output(transform="pandas").set_output()
    expected = chosen.fit_transform(table)
    with sklearn.config_context(transform_output="polars"):
        pd.testing.assert_frame_equal(sklearn.clone(chosen).fit_transform(table), expected)
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(MICEImputer(random_state=0).fit_transform(table), expected)


def test_fractions_drawn_for_a_polars_integer_are_not_cut_off():
    table = polars_table()[["small", "single"]]
    assert MICEImputer(method="norm", random_state=0).fit_transform(table)["small"][1] % 1 != 0


def test_a_pandas_frame_keeps_its_dtypes_in_either_output():
    expected = MICEImputer(random_state=0).set_output(transform="pandas").fit_transform(X)
    assert expected.dtypes.equals(X.dtypes)
    filled = MICEImputer(random_state=0).set_output(transform="polars").fit_transform(X)
    assert filled.schema == pl.from_pandas(X).schema
    assert filled.equals(pl.from_pandas(expected))


def test_an_estimator_keeps_the_conditions_of_its_columns():
    rng = np.random.default_rng(1)
    smokes = rng.random(300) < 0.5
    cigs = np.where(smokes, rng.integers(1, 31, 300), np.nan)
    table = pd.DataFrame({"smokes": 1 * smokes, "cigs": cigs, "y": 5.0 * (cigs <= 20) + smokes})
    said = {"cigs": Description(only_if="smokes == 1"), "y": Description(only_if="smokes == 0")}
    X = describe(table, said).drop(columns="y")
    tree = CTreeRegressor("ctree").fit(X, table["y"]).tree_
    assert tree.info.n_skipped == 0  # what X says of a dropped column is not about the target
    assert "does not apply" in str(tree)
