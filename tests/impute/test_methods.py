import doctest

import pytest
from samples import mixed_table, with_holes

import ctreemi
from ctreemi._core import kernels

TABLE = with_holes(mixed_table(0, 150))
KINDS = {
    "x": kernels.Target.NUMBERS,
    "flag": kernels.Target.TWO_LEVELS,
    "o": kernels.Target.ORDERED_LEVELS,
    "g": kernels.Target.NOMINAL_LEVELS,
}


@pytest.mark.parametrize("column", KINDS)
@pytest.mark.parametrize("name", kernels.IMPUTATION_METHODS)
def test_each_method_does_what_its_row_says(name, column):
    row = kernels.IMPUTATION_METHODS[name]

    def imputed(**options):
        return ctreemi.impute(TABLE, 1, 2, method={column: name}, seed=1, **options)[0][column]

    if not row.suits & KINDS[column]:
        with pytest.raises(ValueError, match=f"does not suit column '{column}'"):
            imputed()
    elif column == "x" or row.shifts_log_odds:
        low, high = (imputed(delta={column: shift}) for shift in (-50, 50))
        holes = TABLE[column].isna()
        assert (low[holes] != high[holes]).all()
    else:
        assert imputed().notna().all()
        with pytest.raises(ValueError, match="delta shifts a category's log odds"):
            imputed(delta={column: 1})


@pytest.mark.parametrize("function", [ctreemi.impute, ctreemi.impute_new, ctreemi.quickpred])
def test_the_examples_in_the_docstrings(function):
    (example,) = doctest.DocTestFinder().find(function)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > 0
    assert outcome.failed == 0
