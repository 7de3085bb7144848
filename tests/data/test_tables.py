"""The three private methods of pandas that we call for speed do what its public ways do."""

import io

import numpy as np
import pandas as pd
import pytest
from samples import RECODINGS, TIMES, TYPED

from ctreemi._data.tables import column_array, column_names, csv_columns, frame_of_arrays

CHANGES = RECODINGS | {f"time as {name}": {"x": column} for name, column in TIMES.items()}


@pytest.fixture(params=CHANGES)
def table(request):
    return TYPED.assign(**CHANGES[request.param]).set_axis(np.arange(len(TYPED))[::-1] // 2)


def test_a_column_array_is_that_of_the_series(table):
    for position, (name, series) in enumerate(table.items()):
        array = column_array(table, position)
        own = pd.Series(array, table.index, array.dtype, name)
        pd.testing.assert_series_equal(own, series, check_exact=True)
    assert column_names(table) == table.columns.tolist()


def test_a_frame_of_arrays_works_as_any_other(table):
    arrays = [column_array(table, position).copy() for position in range(table.shape[1])]
    built = frame_of_arrays(arrays, table.columns, table.index)
    pd.testing.assert_frame_equal(built, table, check_exact=True)
    for frame in (built, table):
        frame.iloc[0, frame.columns.get_loc("y")] = 7.0
    pd.testing.assert_frame_equal(pd.concat([built, built[5:]]), pd.concat([table, table[5:]]))


@pytest.mark.parametrize("options", [{}, {"low_memory": False}, {"usecols": [1, 3]}])
def test_the_columns_of_a_csv_file_are_those_of_its_frame(options):
    data = b"1,0.5,TRUE,x,007\n2,,FALSE,,8\n"
    options = {"header": None, "names": range(5), "dtype": {4: object}} | options
    expected = pd.read_csv(io.BytesIO(data), **options)
    columns = csv_columns(io.BytesIO(data), **options)
    assert list(columns) == list(expected)
    for name, column in columns.items():
        assert column.dtype.kind == expected[name].dtype.kind
        assert pd.Series(column, dtype=expected[name].dtype).equals(expected[name])
