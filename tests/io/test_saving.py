import datetime
import decimal
import fractions
import json
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import RECODINGS, TIMES, TYPED, mixed_table, with_holes

import ctreemi

STORED = Path(__file__).parents[1] / "stored"
TABLE = with_holes(mixed_table(0, 400, ["y", "k"]))
IMPUTED = ctreemi.impute(TABLE, 3, seed=1)
TREES = {
    "calibrated": ctreemi.ctree_mi("y + k ~ .", TABLE, 3, seed=1),
    "stacked": ctreemi.ctree_stacked("k ~ . - y", IMPUTED, verbose=False, priors="equal"),
    "surrogates": ctreemi.ctree("y ~ log(skew) + x + g", TABLE, maxsurrogate=2, ytrafo=np.tanh),
    "random": ctreemi.ctree("y ~ .", TABLE, missing="random", multiway=True),
    "survival": ctreemi.ctree("Surv(skew, d) ~ .", TABLE.assign(d=TABLE["count"] > 0)),
    "dates": ctreemi.ctree("y ~ .", TYPED.assign(x=TIMES["zoned"])),
    "one node": ctreemi.ctree("y ~ 1", TABLE),
}


def saved_and_loaded(thing, tmp_path, **options):
    thing.save(tmp_path / "saved.ctreemi", **options)
    return ctreemi.load(tmp_path / "saved.ctreemi")


@pytest.mark.parametrize("name", TREES)
def test_a_saved_tree_is_the_same_tree(name, tmp_path):
    tree, table = TREES[name], TYPED.assign(x=TIMES["zoned"]) if name == "dates" else TABLE
    loaded = saved_and_loaded(saved_and_loaded(tree, tmp_path), tmp_path)
    assert (str(loaded), loaded.report()) == (str(tree), tree.report())
    for view in (
        lambda t: pd.DataFrame(t.predict(table)),
        lambda t: t.tests,
        lambda t: t.node_table(),
    ):
        pd.testing.assert_frame_equal(view(loaded), view(tree), check_exact=True)


def test_a_tree_holds_no_rows_unless_asked(tmp_path):
    tree = TREES["surrogates"]
    for with_rows in (False, True):
        loaded = saved_and_loaded(tree, tmp_path, with_rows=with_rows)
        with zipfile.ZipFile(tmp_path / "saved.ctreemi") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        share = np.mean([value.tobytes() in content for value in TABLE["y"].dropna().to_numpy()])
        assert share == 1 if with_rows else share < 0.1
    pd.testing.assert_frame_equal(loaded.predict_quantiles(TABLE), tree.predict_quantiles(TABLE))
    with pytest.raises(ValueError, match="saved without them"):
        saved_and_loaded(tree, tmp_path).predict_quantiles(TABLE)


def test_a_tree_without_rows_can_be_pruned(tmp_path):
    tree = ctreemi.ctree_stacked("y + k ~ .", ctreemi.impute(TABLE, 3, seed=1), verbose=False)
    tables = [one.prune(2).node_table() for one in (saved_and_loaded(tree, tmp_path), tree)]
    assert len(tables[0]) < tree.n_leaves
    pd.testing.assert_frame_equal(*tables)


def test_without_rows_a_calibrated_tree_s_merged_leaf_is_the_average_of_its_parts(tmp_path):
    parts = TREES["calibrated"].node_table()
    (merged,) = saved_and_loaded(TREES["calibrated"], tmp_path).prune(1).node_table().itertuples()
    for name in ("mean_y", "share_k_p"):
        average = np.average(parts[name], weights=parts["effective_n"])
        assert getattr(merged, name) == pytest.approx(average)
    assert np.isnan(merged.lower_y)


def test_a_calibrated_tree_with_rows_is_pruned_as_if_never_saved(tmp_path):
    tree = ctreemi.ctree_mi("y ~ x + count", TABLE, 3, auxiliary="g", seed=1)
    tree.save(tmp_path / "tree.ctreemi", with_rows=True)
    assert tree.n_leaves > 1
    assert str(ctreemi.load(tmp_path / "tree.ctreemi").prune(1)) == str(tree.prune(1))


@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning")
@pytest.mark.parametrize("changes", [*RECODINGS.values(), *({"x": one} for one in TIMES.values())])
def test_saved_imputations_keep_their_types(changes, tmp_path):
    table = TYPED.assign(**changes).set_axis(pd.MultiIndex.from_product([range(200), ["a", "b"]]))
    imputations = ctreemi.impute(table, 2, seed=1)
    loaded = saved_and_loaded(imputations, tmp_path)
    arrow_levels = isinstance(table["g"].dtype, pd.ArrowDtype) and "dictionary" in str(
        table["g"].dtype
    )
    if arrow_levels:  # these come back as pandas categories
        assert loaded[1].astype(object).equals(imputations[1].astype(object))
    else:
        pd.testing.assert_frame_equal(loaded[1], imputations[1], check_exact=True)


ODD_COLUMNS = {
    "bytes": [b"\xff", b"a"],
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "fraction": [fractions.Fraction(1, 3), fractions.Fraction(2, 3)],
    "time": [datetime.time(1), datetime.time(2, 30)],
    "zoned objects": pd.array(list(pd.date_range("2020", periods=2, tz="Asia/Tokyo")), object),
    "offset": pd.to_datetime(["2020-01-01 09:00+02:00", "2020-01-02 09:00+02:00"]),
    "period": pd.period_range("2020-01", periods=2, freq="M"),
    "interval": pd.cut([1, 3], [0, 2, 4]),
    "decimal": pd.array([decimal.Decimal("0.10"), 1], pd.ArrowDtype(pa.decimal128(5, 2))),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_values_are_saved_as_what_they_are(name, tmp_path):
    table = pd.DataFrame({"x": ODD_COLUMNS[name]}).loc[[0, 1] * 9].assign(y=[np.nan, *range(17)])
    loaded = saved_and_loaded(ctreemi.impute(table, 1, seed=1), tmp_path).data
    pd.testing.assert_frame_equal(loaded, table)
    assert list(map(repr, loaded["x"])) == list(map(repr, table["x"]))


def test_a_value_that_cannot_be_saved_is_refused(tmp_path):
    table = pd.DataFrame({"x": [Path("a"), Path("b")] * 20, "y": [0.0, 1] * 20})
    for thing in (ctreemi.impute(table, 1), ctreemi.ctree("y ~ x", table)):
        with pytest.raises(ValueError, match=r"Column 'x' cannot be saved.*Path"):
            thing.save(tmp_path / "saved.ctreemi")


def test_saved_imputations_keep_their_models(tmp_path):
    imputations = ctreemi.impute(TABLE, 3, method={"x": "norm"}, bounds={"x": (0, None)}, seed=1)
    loaded, new = saved_and_loaded(imputations, tmp_path), with_holes(mixed_table(1, 30))
    for view in (
        ctreemi.diagnostics.traces,
        lambda one: ctreemi.impute_new(one, new, outcome=["y", "k"])[2],
    ):
        pd.testing.assert_frame_equal(view(loaded), view(imputations))


def test_version_1_files_open():
    """The files in stored/ are never written again: each is a promise to users who have one."""
    air, tree = ctreemi.datasets.airquality(), ctreemi.load(STORED / "tree-1.ctreemi")
    imputations = ctreemi.load(STORED / "imputations-1.ctreemi")
    assert tree.node_table()["conditions"][0].startswith("Temp <= 82 and Wind <=")
    pd.testing.assert_frame_equal(imputations.data, air)
    assert "split on Wind, p = 0.006, fmi 0.42" in str(tree)
    assert "Leaf estimates were pooled by Rubin's rules" in tree.report().replace("\n", " ")
    assert tree.predict(air, imputations).notna().all()


def test_version_2_imputations_open():
    imputations = ctreemi.load(STORED / "imputations-2.ctreemi")
    table = ctreemi.datasets.airquality().astype({"Ozone": "Int64", "Wind": "Float64"})
    pd.testing.assert_frame_equal(imputations.data, table)
    assert imputations[1].notna().all(axis=None)


def test_damaged_and_later_files_are_refused(tmp_path):
    TREES["surrogates"].save(path := tmp_path / "tree.ctreemi")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    manifest = json.loads(arrays["manifest"].tobytes()) | {"version": 99}
    later = arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    for changed in (
        later,
        arrays | {"array0": arrays["array0"][1:]},
        arrays | {"array0": np.array([print])},
    ):
        with path.open("wb") as file:
            np.savez(file, **changed)
        with pytest.raises(
            ValueError, match="later version" if changed is later else "not a readable"
        ):
            ctreemi.load(path)
    for length in (0, 10, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="not a readable"):
            ctreemi.load(path)


def test_files_with_descriptions_open():
    """Tree 2 and imputations 3."""
    tree = ctreemi.load(STORED / "tree-2.ctreemi")
    imputations = ctreemi.load(STORED / "imputations-3.ctreemi")
    assert imputations.data["Month"].cat.categories.tolist() == ["spring", "summer", "autumn"]
    codes = {"Month": [0, 1, 2], "Temp": [999, 70, 90]}
    labels = {"Month": ["spring", "summer", "autumn"], "Temp": [None, 70, 90]}
    assert tree.apply(codes).tolist() == tree.apply(labels).tolist()
    assert ctreemi.impute_new(imputations, codes, outcome="Ozone")[0]["Temp"][0] < 100


def test_a_version_2_tree_with_guides_and_rows_opens():
    tree = ctreemi.load(STORED / "tree-2-guided.ctreemi")
    new = {"Temp": [None, 90], "Wind": [5, None], "Solar.R": [200, 200]}
    assert tree.predict(new).tolist() == pytest.approx([66.3864, 73.0820], abs=1e-4)
    assert tree.apply(new).tolist() == [8, 8]
    assert tree.prune(1).node_table()["lower"].notna().all()
