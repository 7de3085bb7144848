import numpy as np
import pandas as pd
import pytest

from ctreemi._data.applicability import condition_of, does_not_apply, gate_on
from ctreemi._data.description import Description, describe
from ctreemi._data.encoding import encode_table

TABLE = pd.DataFrame(
    {
        "smoker": ["yes", "no", "past", None, "yes", "no"],
        "age": [30, 17, 18, 10, np.nan, 50],
        "adult": [True, False, True, False, True, True],
        "seen": pd.to_datetime(["2020-01-01", "2021-06-01"] * 3),
        "cigs": [5, np.nan, 97, np.nan, np.nan, np.nan],
        "brand": ["a", None, None, None, None, None],
    }
)


def read(frame):
    columns = {column.variable.name: column for column in encode_table(frame)}
    return {name: c.variable for name, c in columns.items()}, lambda name: columns[name].values


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("smoker == 'yes'", "100?10"),
        ("smoker != 'no'", "101?10"),
        ("smoker %in% c('yes', 'past')", "101?10"),
        ("18 <= age", "1010?1"),
        ("age > 18", "1000?1"),
        ("age < 18 | smoker == 'yes'", "110110"),
        ("(age >= 18 | smoker == 'no') & adult", "1010?1"),
        ("age >= 18 & smoker == 'yes'", "1000?0"),
        ("adult == FALSE", "010100"),
        ("seen >= '2021-01-01'", "010101"),
        ("age > -1", "1111?1"),
    ],
)
def test_a_condition_is_true_false_or_unknown(text, expected):
    variables, values = read(TABLE)
    gate = gate_on(condition_of("x", text), variables)
    found = gate.is_open(lambda one: one.holds(values(one.column)))
    assert "".join("?" if np.isnan(x) else str(int(x)) for x in found) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("smokr == 'yes'", "no column 'smokr' at the start. Did you mean 'smoker'"),
        ("age > 1 & smoker == 'Yes'", "no level 'Yes' at character 11"),
        ("smoker == yes", "Put text in quotes"),
        ("smoker > 'no'", "have no order"),
        ("age + 1 > 3", "must compare a column with a value"),
        ("1 < age < 3", "need & between them at character 9"),
        ("age == 'old'", "cannot be 'old'"),
        (" & ".join(["(age < 1 | age > 2)"] * 9), "over 200 comparisons"),
    ],
)
def test_a_bad_condition_is_refused_at_its_place(text, message):
    with pytest.raises(ValueError, match=message):
        gate_on(condition_of("x", text), read(TABLE)[0])


def test_a_question_behind_a_skipped_one_does_not_apply():
    said = {
        "cigs": Description(only_if="smoker == 'yes'"),
        "brand": Description(only_if="cigs > 0"),
    }
    variables, values = read(describe(TABLE.copy(), said))
    assert np.flatnonzero(does_not_apply("cigs", variables, values)).tolist() == [1, 5]
    assert np.flatnonzero(does_not_apply("brand", variables, values)).tolist() == [1, 5]


def test_a_code_is_named_by_its_label():
    said = Description(value_labels=((97, "Not asked"),), only_if="cigs != 'Not asked'")
    variables, values = read(describe(TABLE.copy(), {"cigs": said}))
    assert np.flatnonzero(does_not_apply("cigs", variables, values)).tolist() == [2]
