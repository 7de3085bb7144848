"""Imputations are known by their content, in tables and in files; and nothing else is."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from samples import assert_same_tree

import ctreemi
from ctreemi._base.checks import ReadingWarning
from ctreemi._data.design import imputations_or_table
from ctreemi._data.stacks.screen import rows_may_repeat
from ctreemi._io.read_imputations import files_read, read_data

RECORDED = Path(__file__).parents[1] / "recorded"
STAGES = {"stage": ["none", "low", "mid", "high"]}
MIDS = ctreemi.read_imputations(RECORDED / "mids.rds")
TREE = ctreemi.ctree_mi("y ~ .", MIDS, alpha=0.3)
LONG = MIDS.to_long()


def as_lists(table):
    return {name: ["hole" if pd.isna(x) else x for x in column] for name, column in table.items()}


def assert_same_imputations(found, original=True):
    for one, expected in zip(found, MIDS, strict=True):
        assert as_lists(one) == as_lists(expected)
    assert found.holes_known == original
    if original:
        assert_same_tree(ctreemi.ctree_mi("y ~ .", found, alpha=0.3), TREE)


@pytest.mark.parametrize("name", ["mice_long.csv", "mice_broad.csv"])
def test_files_that_mice_wrote_give_one_tree(name):
    """As written by recorded/mice.R."""
    assert TREE.n_leaves > 2
    assert_same_imputations(ctreemi.read_imputations(RECORDED / name, ordered=STAGES))


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet", "sav", "dta"])
def test_written_imputations_come_back(ending, tmp_path):
    ctreemi.write_imputations(MIDS, path := tmp_path / f"imputed.{ending}")
    keeps_order = ending in ("parquet", "sav")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=None if keeps_order else STAGES))


def stata_mlong():
    incomplete = LONG[".id"].isin(1 + np.flatnonzero(MIDS.data.isna().any(axis=1)))
    return LONG[(LONG[".imp"] == 0) | incomplete].rename(columns={".imp": "_mi_m", ".id": "_mi_id"})


COMPLETED = LONG[LONG[".imp"] > 0].drop(columns=".id")
LAYOUTS = {
    "mlong": (stata_mlong(), True),
    "wide": (
        pd.concat([MIDS.data, *(t.add_prefix(f"_{k + 1}_") for k, t in enumerate(MIDS))], axis=1),
        True,
    ),
    "SAS": (COMPLETED.rename(columns={".imp": "_Imputation_"}), False),
    "Amelia": (COMPLETED.iloc[:, [1, 2, 3, 4, 0]].rename(columns={".imp": "imp"}), False),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_other_layouts(name, tmp_path):
    table, original = LAYOUTS[name]
    ctreemi.write_table(table, path := tmp_path / "imputed.dta")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=STAGES), original)
    assert_same_imputations(ctreemi.read_imputations(path, MIDS.data, ordered=STAGES))


def test_mice_s_repeated_layout(tmp_path):
    tables = [MIDS.data, *MIDS]
    columns = {f"{name}.{k}": t[name] for name in MIDS.names for k, t in enumerate(tables)}
    pd.DataFrame(columns).to_csv(path := tmp_path / "repeated.csv")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=STAGES))


def test_one_file_for_each_imputation(tmp_path):
    paths = [tmp_path / f"amelia{k + 1}.csv" for k in range(MIDS.m)]
    for path, table in zip(paths, MIDS, strict=True):
        table.to_csv(path)
    assert_same_imputations(ctreemi.read_imputations(paths, ordered=STAGES), False)


def test_blimp_and_mplus(tmp_path):
    options = {"names": list(MIDS.names), "missing": ["*", 999], "ordered": STAGES}
    COMPLETED.to_csv(tmp_path / "blimp.dat", sep=" ", header=False, index=False)
    assert_same_imputations(ctreemi.read_imputations(tmp_path / "blimp.dat", **options), False)
    for k, table in enumerate([MIDS.data, *MIDS]):
        text = table.fillna({"y": 999}).to_csv(sep=" ", na_rep="*", header=False, index=False)
        (tmp_path / f"imp{k}.dat").write_text(text, encoding="utf-8")
    (tmp_path / "list.dat").write_text("imp1.dat\nimp2.dat\nimp3.dat\n", encoding="utf-8")
    assert_same_imputations(
        ctreemi.read_imputations(tmp_path / "list.dat", tmp_path / "imp0.dat", **options)
    )


N = 120
LABELS = {
    "imputation": [0, 1, 2, 3],
    "IMPUTATION_": [0.0, 1.0, 2.0, 3.0],
    "_mj": [0, 1, 2, 3],
    "draw": ["8", "9", "10", "11"],
    "set": ["Original data", "imp1", "imp2", "imp3"],
    "k": [0, 1, 2, 3],
}


def by_case(stack):
    return stack.take(np.arange(len(stack)).reshape(-1, N).T.ravel()).reset_index(drop=True)


@pytest.mark.parametrize("name", LABELS)
@pytest.mark.parametrize("original", [True, False])
@pytest.mark.parametrize("sort", [pd.DataFrame.copy, by_case])
def test_any_index_in_either_order(name, original, sort, tmp_path):
    stack = LONG if original else LONG[LONG[".imp"] > 0]
    index = {name: np.take(LABELS[name], stack[".imp"])}
    row_id = {"id": stack[".id"]} if name in ("imputation", "k") else {}
    stack = sort(stack.drop(columns=[".imp", ".id"]).assign(**index, **row_id))
    assert_same_imputations(imputations_or_table(stack), original)
    for needs_one_table in (lambda t: ctreemi.ctree("y ~ age", t), ctreemi.impute):
        with pytest.raises(ValueError, match=f"{3 + original} blocks of 120 rows.*from_long"):
            needs_one_table(stack)
    stack.to_csv(path := tmp_path / "stack.csv")
    assert_same_imputations(read_data(path, ordered=STAGES), original)


@pytest.mark.parametrize("original", [True, False])
@pytest.mark.parametrize("sort", [pd.DataFrame.copy, by_case])
@pytest.mark.filterwarnings("ignore::ctreemi.ClusterWarning")
def test_a_stack_with_no_index_is_never_passed_in_silence(original, sort, tmp_path):
    stack = sort(pd.concat([MIDS.data, *MIDS] if original else MIDS))
    stack.to_csv(path := tmp_path / "stack.csv", index=False)
    for read in (lambda: imputations_or_table(stack), lambda: read_data(path, ordered=STAGES)):
        with pytest.warns(ReadingWarning, match=f"{3 + original} blocks of 120 rows"):
            assert_same_imputations(read(), original)
    with pytest.warns(ReadingWarning, match=r"independent rows.*from_long"):
        ctreemi.ctree("y ~ age", stack)


def test_an_index_whose_name_says_nothing_is_reported(tmp_path):
    stack = COMPLETED.rename(columns={".imp": "trt"})
    stack.to_csv(path := tmp_path / "stack.csv", index=False)
    for read in (lambda: imputations_or_table(stack), lambda: read_data(path, ordered=STAGES)):
        with pytest.warns(ReadingWarning, match="by column 'trt'.*taken as imputations"):
            assert_same_imputations(read(), False)


def test_shuffled_rows_are_matched_by_their_id(tmp_path):
    stack = LONG.rename(columns={".imp": "k", ".id": "id"}).sample(frac=1, random_state=0)
    stack.to_csv(path := tmp_path / "stack.csv", index=False)
    assert_same_imputations(read_data(path, ordered=STAGES))
    assert_same_imputations(imputations_or_table(stack.rename(columns={"k": "Draw"})))


def test_a_tiny_stack_that_is_named_as_one():
    stack = ctreemi.impute({"x": [1, 2, None]}, 3, method="norm", seed=1).to_long()
    found = imputations_or_table(stack.rename(columns={".imp": "imputation", ".id": "id"}))
    assert (found.m, as_lists(found.data)) == (3, {"x": [1, 2, "hole"]})


def test_only_the_added_row_number_is_dropped():
    own = LONG.assign(id=LONG[".id"])
    stata = imputations_or_table(own.rename(columns={".imp": "imputation", ".id": "row_id"}))
    spss = imputations_or_table(own.drop(columns=".id").rename(columns={".imp": "Imputation_"}))
    assert stata.names == spss.names == (*MIDS.names, "id")


def test_the_original_may_come_last_and_have_no_number():
    stack = LONG.drop(columns=".id").sort_values(".imp", key=lambda k: (k - 1) % 4, kind="stable")
    for labels in ([np.nan, 1, 2, 3], [4, 1, 2, 3]):
        relabelled = stack.assign(**{".imp": np.take(labels, stack[".imp"])})
        assert_same_imputations(imputations_or_table(relabelled))


@pytest.mark.parametrize("name", ["imputation", "Imputation_"])
def test_a_filtered_or_sorted_stack_is_refused(name):
    stack = COMPLETED.rename(columns={".imp": name})
    for damaged in (stack.iloc[5:], stack.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match=f"olumn '{name}'"):
            ctreemi.ctree("y ~ age", damaged)


def panel(outcome, time="visit", visits=4):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(
        {
            "id": range(1, N + 1),
            "age": rng.integers(20, 80, N),
            "bmi": rng.normal(25, 4, N).round(1),
        }
    )
    level = rng.normal(size=N)
    return pd.concat(
        [
            cases.assign(**{time: k + 1}, y=outcome(level + rng.normal(size=N)))
            for k in range(visits)
        ],
        ignore_index=True,
    )


def ordinary_tables():
    rng = np.random.default_rng(0)
    design = pd.MultiIndex.from_product(
        [range(1, 5), list("abc"), [0.5, 1], range(5)], names=["imp", "b", "c", "plot"]
    ).to_frame(index=False)
    two_events = panel(np.abs, "kind", 2)
    first = two_events["y"].to_numpy()[:N]
    two_events["y"] = np.append(first, first + (rng.random(N) < 0.4))
    return {
        "visits": panel(np.positive),
        "visits by case": by_case(panel(np.positive)),
        "visits of any name": panel(np.round, "k", 6),
        "a yes or no at each visit": panel(lambda y: y > 0),
        "times to two events": two_events,
        "the same with holes": two_events.assign(y=two_events["y"].mask(two_events["id"] % 7 == 0)),
        "an experiment": design.assign(y=rng.normal(size=N)),
        "an experiment that counts successes": design.assign(y=rng.integers(0, 2, N)),
        "a flag named imp": MIDS[0].assign(imp=np.repeat([0, 1], 60)),
        "rows repeated as weights": pd.concat([MIDS[0]] * 3),
        "rows repeated unevenly": MIDS[0].take(
            np.repeat(range(N), [2] * 80 + [1] + [2] * 38 + [3])
        ),
        "sorted answers": pd.DataFrame(
            rng.integers(0, 2, (600, 4)), columns=list("abcy")
        ).sort_values(list("abcy")),
        "wide": pd.DataFrame(rng.normal(size=(N, 4)), columns=["bp.1", "bp.2", "y.1", "y.2"]),
        "wide with a constant column": panel(np.positive)
        .pivot(index="id", columns="visit")
        .set_axis([f"{name}.{k}" for name in ("age", "bmi", "y") for k in range(1, 5)], axis=1),
    }


@pytest.mark.parametrize(("name", "table"), ordinary_tables().items())
def test_ordinary_tables_are_one_table(name, table, tmp_path):
    assert imputations_or_table(table) is table
    assert ctreemi.impute(table, 1).n == len(table)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    assert read_data(path).shape == table.shape


@pytest.mark.filterwarnings("ignore::ctreemi.ClusterWarning")
def test_where_both_readings_fit_the_message_says_what_to_call(tmp_path):
    table = panel(lambda y: y > 0, "k")
    with pytest.warns(ReadingWarning, match=r"4 blocks of 120 rows, by column 'k'.*from_long"):
        assert ctreemi.ctree("y ~ age", table).info.n_original == 480
    table.to_csv(path := tmp_path / "table.csv", index=False)
    assert ctreemi.Imputations.from_long(table).m == ctreemi.read_imputations(path).m == 4


def test_the_first_look_clears_independent_rows_and_passes_stacks():
    rng = np.random.default_rng(0)
    for _ in range(200):
        n, m, levels = rng.integers(30, 300), rng.integers(2, 30), rng.choice([5, 1000])
        table = rng.integers(levels, size=(m, n, 8)).astype(float)
        assert not rows_may_repeat(pd.DataFrame(table.reshape(-1, 8)))
        stack = np.where(rng.random((n, 8)) < 0.2, table, table[0])
        assert rows_may_repeat(pd.DataFrame(stack.reshape(-1, 8)))
        assert rows_may_repeat(pd.DataFrame(stack.swapaxes(0, 1).reshape(-1, 8)))


@pytest.mark.parametrize("holes", [1, 20])
@pytest.mark.parametrize("index", [".imp", "k"])
def test_an_original_with_a_code_for_its_holes(holes, index, tmp_path):
    table = MIDS[0][["y", "age"]].astype(float)
    table.loc[: holes - 1, "y"] = np.nan
    stack = ctreemi.impute(table, 5, seed=1).to_long().rename(columns={".imp": index, ".id": "id"})
    stack.to_csv(path := tmp_path / "stack.csv", index=False, na_rep="999")
    with pytest.raises(ValueError, match=r"999 in column 'y'.*the option missing"):
        read_data(path)
    found = read_data(path, missing=[999])
    assert (found.m, found.data["y"].isna().sum()) == (5, holes)


def test_missing_codes_spare_the_numbers_of_blocks_and_rows(tmp_path):
    LONG.to_csv(path := tmp_path / "stack.csv", index=False)
    assert_same_imputations(ctreemi.read_imputations(path, missing=[2], ordered=STAGES))


def test_stata_flongsep(tmp_path):
    original = MIDS.data[["y", "age"]].astype(float)
    paths = [tmp_path / name for name in ("a.dta", "_1_a.dta", "_2_a.dta", "_3_a.dta")]
    for path, table in zip(paths, [original.assign(_mi_miss=1.0), *MIDS], strict=True):
        table = table.drop(columns=["clinic", "stage"], errors="ignore").astype(float)
        table = table.assign(_mi_id=np.arange(1.0, N + 1)).sample(
            frac=1, random_state=len(path.name)
        )
        pyreadstat.write_dta(table, str(path))
    found = read_data(paths[0])
    assert [as_lists(one) for one in found] == [as_lists(one[["y", "age"]]) for one in MIDS]
    assert as_lists(found.data) == as_lists(original)
    assert files_read(paths[0]) == paths


def test_the_files_that_mplus_lists_are_inputs(tmp_path):
    paths = [tmp_path / name for name in ("list.dat", "imp1.dat", "imp2.dat")]
    for path, text in zip(paths, ["imp1.dat\nimp2.dat\n", "1 2", "1 3"], strict=True):
        path.write_text(text, encoding="utf-8")
    assert files_read([str(paths[0])]) == paths
    assert files_read(paths[1:]) == paths[1:]
