from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_robust.cli.errors import UserError
from tests.beam_robust.cli.reading.read import read, read_paths


def read_cells(folder, *cells, **options):
    return read(folder, "time;x\n" + "".join(f"1;{cell}\n" for cell in cells), **options)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_numbers_are_read_exactly_with_either_mark(tmp_path_factory, numbers, mark):
    numbers = [0.5, *numbers]
    cells = [repr(number).replace(".", mark) for number in numbers]
    assert read_cells(tmp_path_factory.mktemp("cells"), *cells).column("x") == numbers


def test_a_mark_that_may_set_off_thousands_is_never_guessed(tmp_path):
    with pytest.raises(UserError, match="--decimal"):
        read_cells(tmp_path, "1,234", "980")
    assert read_cells(tmp_path, "1,234", "980", decimal=",").column("x") == [1.234, 980]
    assert read_cells(tmp_path, "1,234", "980", decimal=".").column("x") == [1234, 980]
    assert read_cells(tmp_path, "1,234", "0,5").column("x") == [1.234, 0.5]


def test_missing_words_are_missing_values_and_other_words_are_faults(tmp_path):
    result = read_cells(tmp_path, "1", "2", "NA", "", " null ", "#N/A", "#DIV/0!")
    assert result.column("x") == [1, 2, None, None, None, None]
    assert result.faults() == [(8, "'x' is not a number")]


def test_the_missing_words_can_be_replaced(tmp_path):
    result = read(tmp_path, "k,time,x\nNA,1,ERR\n", key="k", missing=("err",))
    assert (result.column("k"), result.column("x")) == (["NA"], [None])


def test_a_sentinel_is_missing_and_a_value_out_of_range_is_invalid(tmp_path):
    result = read_cells(
        tmp_path, "0", "-200,0", "100", "100,5", sentinels=((None, -200),), ranges={"x": (0, 100)}
    )
    assert result.column("x") == [0, None, 100]
    assert result.faults() == [(5, "'x' is outside its range, 0 to 100")]


def test_a_sentinel_is_found_in_a_32_bit_column(tmp_path):
    x = pa.array([1, -99999.992], pa.float32())
    pq.write_table(pa.table({"time": [1, 2], "x": x}), tmp_path / "a")
    assert read_paths(tmp_path / "a", sentinels=(("x", -99999.992),)).column("x") == [1, None]


def test_the_number_types_of_parquet(tmp_path):
    columns = {"a": [Decimal("1.25")], "b": [True], "c": pa.array([2**63], pa.uint64())}
    pq.write_table(pa.table({"time": [1], "k": [7], "list": [[1, 2]]} | columns), tmp_path / "a")
    [row] = read_paths(tmp_path / "a", key="k", features=tuple(columns)).rows
    assert [row[name] for name in ("k", "a", "b", "c", "list")] == ["7", 1.25, 1, 2**63, "[1, 2]"]


def test_text_is_a_category_only_where_the_job_has_categories(tmp_path):
    assert read_cells(tmp_path, "red", "blue", allow_categories=True).plan.categories == ["x"]
    assert read_cells(tmp_path, "01", "1", categories=("x",)).column("x") == ["01", "1"]
    with pytest.raises(UserError, match="clustering needs numbers"):
        read_cells(tmp_path, "red", "blue")


def test_numbers_with_units_are_not_taken_for_categories(tmp_path):
    with pytest.raises(UserError, match="no unit"):
        read_cells(tmp_path, "12 kW", "13 kW", allow_categories=True)


def test_labels(tmp_path):
    label = {"target": "x", "features": (), "classify": True}
    result = read_cells(tmp_path, "Yes", "0", "TRUE", "", "maybe", **label)
    assert result.column("x") == [True, False, True, None]
    assert result.faults() == [(6, "'x' is neither yes nor no; see --positive")]
    assert read_cells(tmp_path, "Fault", "ok", positive="fault", **label).column("x") == [1, 0]
    with pytest.raises(UserError, match="--classify"):
        read_cells(tmp_path, "fault", "ok", target="x", features=())
