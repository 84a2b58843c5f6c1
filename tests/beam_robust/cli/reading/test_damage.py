"""Files that are damaged, or are not one table."""

import json
import tracemalloc

import openpyxl
import pytest

from beam_robust.cli.errors import UserError
from beam_robust.cli.report.database import open_tables
from tests.beam_robust.cli.reading.read import read, read_paths


def table(notes, delimiter=","):
    rows = [(f"2024-01-01T00:{i:02}", str(i), notes.get(i, "ok")) for i in range(60)]
    return "".join(delimiter.join(row) + "\n" for row in [("time", "x", "note"), *rows])


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("second", [6, 45])
@pytest.mark.parametrize("notes", [('"', '"'), ('"open', 'a 12"'), ('a 12" pipe', 'a 9" pipe')])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path, notes, second, delimiter):
    found = read(tmp_path, table(dict(zip((5, second), notes, strict=True)), delimiter))
    set_aside = {line - 2 for line, _ in found.faults()}
    assert set_aside <= {5, second}
    assert sorted({*found.column("x"), *set_aside}) == list(range(60))


def test_a_note_may_still_span_lines(tmp_path):
    note = "first\nthen, later\n\nred, green, blue\nlast"
    found = read(tmp_path, table({5: f'"{note}"'}))
    assert (len(found.rows), found.invalid, found.rows[5]["note"]) == (60, [], note)
    first = read(tmp_path, 'note,time,x\nok,2024-01-01,1\n"two\nlines",2024-01-02,2\n')
    assert (first.column("note"), first.invalid) == (["ok", "two\nlines"], [])


@pytest.mark.parametrize("filler", ["\0", "\xff"])
def test_a_tail_of_zero_bytes_is_one_short_invalid_row(tmp_path, filler):
    size = 20 << 20
    content = (table({}) + filler * size).encode("latin-1")
    tracemalloc.start()
    found = read(tmp_path, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [invalid] = found.invalid
    assert (len(found.rows), invalid["line"]) == (60, 62)
    assert len(invalid["row"]) <= 1 << 16
    assert peak < 12 * size


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("weather,site=a\\ b x=1.5,y=2i 1700000000000000000\n" * 3, "line protocol"),
        ("# DML\nweather x=1.5\nweather x=1.6\n", "line protocol"),
        ("100,NEM12,202401020300,MDP,RET\n200,NMI1,E1,1,E1,N1,M1,kWh,30,\n900\n", "NEM12"),
    ],
)
def test_a_format_that_is_no_table_is_named(tmp_path, text, name):
    with pytest.raises(UserError, match=f"{name}.* not a table"):
        read(tmp_path, text)


def test_a_title_with_a_setting_is_no_line_protocol(tmp_path):
    assert len(read(tmp_path, "Logger id=7\n" + table({})).rows) == 60


def test_several_series_in_a_document_need_a_key_and_pages_of_one_do_not(tmp_path):
    def document(*starts):
        parts = [
            {"metric": {"job": "a", "host": i}, "values": [[1.7e9 + t + s, "1"] for t in range(9)]}
            for i, s in enumerate(starts)
        ]
        return json.dumps({"data": {"result": parts}})

    columns = {"time": ("column1",), "target": "column2", "features": ()}
    with pytest.raises(UserError, match=r"--key metric\.host\."):
        read(tmp_path, document(0, 0), **columns)
    keyed = read(tmp_path, document(0, 0), key="metric.host", **columns)
    assert keyed.column("metric.host") == ["0"] * 9 + ["1"] * 9
    assert len(read(tmp_path, document(0, 8), **columns).rows) == 18


@pytest.mark.filterwarnings("error")
def test_a_merged_cell_has_its_value_in_its_first_row(tmp_path):
    book = openpyxl.Workbook()
    for row in (["time", "x"], ["2024-01-01", 5], ["2024-01-02", None]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "a.xlsx")
    assert read_paths(tmp_path / "a.xlsx").column("x") == [5, None]


def test_the_reports_database_installs_nothing():
    with open_tables() as db:
        setting = db.sql("SELECT current_setting('autoinstall_known_extensions')").fetchall()
    assert setting == [(False,)]
