"""Imputations whose rows are in different orders are matched rightly, or refused."""

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi import Imputations
from ctreemi._data.design import imputations_or_table
from ctreemi._data.stacks.long_format import in_one_order
from ctreemi._io.read_imputations import read_data

UNNAMED_INDEX = pytest.mark.filterwarnings("ignore:This table has .* by column 'any'")

N, M = 240, 5
CASES = pd.DataFrame({"id": np.arange(N) // 4, "wave": np.arange(N) % 4})


def imputed(levels, share=0.1, seed=0, n=N, m=M):
    """Completed tables, with holes in every column."""
    rng = np.random.default_rng(seed)
    draws = rng.integers(levels, size=(m, n, len(levels)))
    cube = np.where(rng.random(draws.shape[1:]) < share, draws, draws[0])
    return [pd.DataFrame(table).add_prefix("x") for table in cube]


def stacked(tables, name):
    return pd.concat([t.assign(**{name: k}) for k, t in enumerate(tables, 1)], ignore_index=True)


def shuffled(stack):
    return stack.sample(frac=1, random_state=0)


def by_imputed_column(stack):
    return stack.sort_values([stack.columns[-1], "x0"], kind="stable")


KEYED = [CASES.join(table) for table in imputed([3, 4, 40, 500])]
AGES = np.random.default_rng(1).integers(900, size=N)
KEYLESS = {
    "a complete column with ties": [t.assign(age=AGES) for t in imputed([3, 4, 40, 500])],
    "holes in every column": imputed([3, 4, 40, 500, 500, 500]),
}


def assert_keyed(found):
    order = np.lexsort([found[0]["wave"], found[0]["id"]])
    for table, expected in zip(found, KEYED, strict=True):
        np.testing.assert_array_equal(table.take(order).to_numpy(int), expected)


@pytest.mark.parametrize("name", ["Imputation_", ".imp", "imp", "copy", "any"])
@pytest.mark.parametrize("reorder", [shuffled, by_imputed_column])
@UNNAMED_INDEX
def test_a_key_of_two_columns_matches_the_cases(name, reorder, tmp_path):
    stack = reorder(stacked(KEYED, name))
    stack.to_csv(path := tmp_path / "stack.csv", index=False)
    assert_keyed(read_data(path))
    assert_keyed(Imputations.from_long(stack))
    if name != "any":
        assert_keyed(imputations_or_table(stack))
        with pytest.raises(ValueError, match="5 blocks of 240 rows"):
            ctreemi.ctree("x0 ~ x1", stack)


@pytest.mark.parametrize("name", ["_Imputation_", "imp", "any"])
@pytest.mark.parametrize("reorder", [shuffled, by_imputed_column])
@pytest.mark.parametrize("kind", KEYLESS)
@UNNAMED_INDEX
def test_without_a_key_another_order_is_refused(name, reorder, kind, tmp_path):
    stack = stacked(KEYLESS[kind], name)
    np.testing.assert_array_equal(list(Imputations.from_long(stack)), KEYLESS[kind])
    reorder(stack).to_csv(path := tmp_path / "stack.csv", index=False)
    for read in (lambda: read_data(path), lambda: Imputations.from_long(reorder(stack), name)):
        with pytest.raises(ValueError, match=f"Column '{name}'.*same order.*row="):
            read()


@UNNAMED_INDEX
def test_a_large_stack_of_any_name_is_found(tmp_path):
    cases = pd.DataFrame({"id": np.arange(1200) // 4, "wave": np.arange(1200) % 4})
    tables = [cases.join(table) for table in imputed([3, 4, 40, 500], n=1200)]
    shuffled(stacked(tables, "any")).to_csv(path := tmp_path / "stack.csv", index=False)
    found = [table.sort_values(["id", "wave"]).to_numpy(int) for table in read_data(path)]
    np.testing.assert_array_equal(found, tables)


@pytest.mark.parametrize("kind", KEYLESS)
def test_one_table_of_a_list_in_another_order(kind):
    assert_keyed(Imputations.from_frames([*KEYED[:-1], shuffled(KEYED[-1])]))
    *others, last = KEYLESS[kind]
    partly_reversed = last.take(np.r_[60:0:-1, 0, 61:N])
    with pytest.raises(ValueError, match="same order"):
        Imputations.from_frames([*others, partly_reversed])


def test_tables_in_one_order_stay_so_however_much_is_imputed():
    rng = np.random.default_rng(0)
    for seed in range(150):
        levels = rng.choice([2, 5, 50, 10_000], rng.integers(2, 9))
        share, n, m = rng.choice([0.02, 0.2, 0.6]), rng.choice([10, 40, 300]), rng.integers(2, 8)
        tables = imputed(levels, share, seed, n, m)
        np.testing.assert_array_equal(in_one_order(tables), tables)


def ordinary_tables():
    rng = np.random.default_rng(0)
    design = pd.MultiIndex.from_product(
        [range(1, 4), range(4), range(2), range(10)], names=["set", "a", "b", "plot"]
    ).to_frame(index=False)
    uneven = design.assign(a=design["a"].mask((design["a"] == 3) & (design["b"] == 0), 2))
    people = pd.DataFrame({"age": AGES, "sex": AGES % 2})
    visits = [people.assign(y=AGES / 300 + rng.normal(size=N)) for _ in range(M)]
    answers = [pd.DataFrame(rng.integers(2, size=(N, 12))).add_prefix("q") for _ in range(2)]
    return {
        "an experiment": design.assign(y=rng.normal(size=N)),
        "replicates that count successes": design.assign(plot=0, y=rng.integers(3, size=N)),
        "an experiment with cells lost and doubled": uneven.assign(
            y=rng.poisson(1 + 2 * uneven["a"] ** 2)
        ),
        "a panel with a key": stacked([CASES.join(visit) for visit in visits], "k"),
        "a panel without one": stacked(visits, "k"),
        "a yes or no at each visit": stacked([t.assign(y=t["y"] > 1) for t in visits], "visit"),
        "two groups' answers": stacked(answers, "version"),
    }


@pytest.mark.parametrize(("name", "table"), ordinary_tables().items())
def test_shuffled_ordinary_tables_are_one_table(name, table, tmp_path):
    table = shuffled(table)
    assert imputations_or_table(table) is table
    assert ctreemi.impute(table, 1).n == len(table)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    assert read_data(path).shape == table.shape
