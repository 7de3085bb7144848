"""The container, and the forms that it is built from."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import assert_same_tree, mixed_table, with_holes

import ctreemi
from ctreemi import Imputations

TABLE = with_holes(mixed_table(0, 120))
IMPUTED = ctreemi.impute(TABLE, 4, seed=1)
FRAMES = list(IMPUTED)


def assert_holds_frames(imputations, frames=FRAMES):
    assert imputations.m == len(imputations) == len(frames)
    for found, expected in zip(imputations, frames, strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_frames_with_and_without_the_original():
    known, guessed = Imputations.from_frames(FRAMES, TABLE), Imputations.from_frames(FRAMES)
    assert_holds_frames(known)
    assert_holds_frames(guessed)
    pd.testing.assert_frame_equal(known.data, TABLE)
    assert_array_equal(guessed.data.isna(), np.any([f != FRAMES[0] for f in FRAMES], axis=0))
    assert (known.holes_known, guessed.holes_known) == (True, False)


def test_tables_do_not_share_memory_with_the_container():
    frames = [frame.copy() for frame in FRAMES]
    imputations = Imputations.from_frames(frames)
    frames[0].iloc[:, 0] = 0.0
    taken = imputations[0]
    taken.iloc[:, 0] = 0.0
    assert_holds_frames(imputations)


def test_columns_and_levels_are_matched_by_name():
    other = FRAMES[1].iloc[:, ::-1].assign(g=FRAMES[1]["g"].cat.reorder_categories(list("edcba")))
    assert_holds_frames(Imputations.from_frames([FRAMES[0], other]), FRAMES[:2])
    words = [pd.DataFrame({"g": ["b", word]}) for word in ("c", "a")]
    assert_holds_frames(Imputations.from_frames(words), words)


def test_whole_numbers_in_one_table_do_not_round_another():
    frames = [pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [1, 2.5]})]
    assert Imputations.from_frames(frames)[1]["x"].tolist() == [1, 2.5]


LONG = IMPUTED.to_long()


@pytest.mark.parametrize(
    "long",
    [
        LONG,
        LONG.sample(frac=1, random_state=0),
        LONG[[*TABLE, ".imp", ".id"]],
        LONG.reset_index(names="Unnamed: 0"),
        LONG.drop(columns=".id").rename(columns={".imp": "Imputation_"}),
    ],
)
def test_long_tables(long):
    imputations = Imputations.from_long(long)
    assert_holds_frames(imputations)
    pd.testing.assert_frame_equal(imputations.data, TABLE)
    trees = [ctreemi.ctree_stacked("y ~ .", data, verbose=False) for data in (long, IMPUTED)]
    assert_same_tree(*trees)


def test_block_0_without_holes_is_an_imputation():
    long = IMPUTED.to_long(include_original=False)
    long[".imp"] = (long[".imp"] * 4 - 4).astype(str)
    assert_holds_frames(Imputations.from_long(long))


def test_labels_survive_the_long_form():
    labelled = ctreemi.impute(TABLE.set_axis([f"r{i}" for i in range(120)]), 2, seed=1)
    assert_holds_frames(Imputations.from_long(labelled.to_long()), list(labelled))


def test_arrays_past_64_imputations():
    cube = np.tile(np.arange(12.0).reshape(4, 3), (70, 1, 1))
    cube[:, 1, 2] = np.arange(70)
    imputations = Imputations.from_array(cube)
    assert_array_equal(list(imputations), cube)
    assert imputations.data["x2"].isna().tolist() == [False, True, False, False]
    with pytest.raises(IndexError, match="0 to 69"):
        imputations[70]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (FRAMES[1].head(100), "Imputation 1 has 100 rows"),
        (FRAMES[1].drop(columns="g"), "Imputation 1 lacks the column 'g'"),
        (FRAMES[1].assign(z=1), "Imputation 1 has the column 'z'"),
        (FRAMES[1].assign(o=FRAMES[1]["o"].cat.as_unordered()), "'o' has another order"),
        (FRAMES[1].iloc[::-1], "another value"),
        ("table.csv", "Imputation 1 must be one table"),
    ],
)
def test_tables_that_do_not_match(other, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Imputations.from_frames([FRAMES[0], other], TABLE)


@pytest.mark.parametrize(
    ("long", "message"),
    [
        (LONG.head(590), "Imputation 4 has 110 rows"),
        (TABLE, "No column numbers the imputations"),
        (LONG.assign(**{".id": range(600)}), "row ids of imputation 1"),
    ],
)
def test_bad_long_tables(long, message):
    with pytest.raises(ValueError, match=message):
        Imputations.from_long(long)


def test_the_long_form_refuses_a_column_with_one_of_its_own_names():
    imputations = ctreemi.impute({".id": [3, 1, 4, 1], "x": [1, None, 2, 3]}, 2)
    with pytest.raises(ValueError, match=r"named '\.id'"):
        imputations.to_long()
