"""`beam-robust report`, and the pages of a folder's earlier runs."""

import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

from beam_robust.cli import main
from beam_robust.cli.report.database import open_tables
from beam_robust.cli.report.tables import add_views
from beam_robust.cli.writing.formats import encode
from beam_robust.cli.writing.manifest import LIVE_JOB
from tests.beam_robust.cli.command import CLUSTER, LEARN, contents, farm, run, save
from tests.beam_robust.cli.report.pages import HOSTILE, Page
from tests.beam_robust.cli.report.test_browser import BROWSER, browse

GOLDEN = Path(__file__).parents[3] / "golden"
CHANNELS = "learn farm.csv --key turbine --time time --channels power,wind,temp"
FORECAST = "learn farm.csv --key turbine --time time --target power --horizon 6"
PAGE = Path("out/report.html")

pytestmark = pytest.mark.usefixtures("rows")


def report(*arguments, status=0):
    result = CliRunner().invoke(main, ["report", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def made_again():
    PAGE.unlink(missing_ok=True)
    report("out")
    return Page(PAGE.read_text("utf-8"))


def as_live(golden):
    """A golden folder as a live job leaves one, in which an incident has several records."""
    shutil.copytree(GOLDEN / golden, "out")
    for name in ("summary.json", "manifest.json"):
        Path("out", name).unlink()
    shutil.rmtree("out/ledger")
    for path in list(Path("out").glob("*/part-00000.*")):
        path = path.rename(path.with_stem("part-20240105T060000-0123456789ab"))
        if path.parent.name in ("incidents", "notices", "centers"):
            shutil.copy(path, path.with_stem("part-20240105T070000-0123456789ab"))


@pytest.mark.parametrize(
    ("line", "file_format"),
    [
        (LEARN, "csv"),
        (CHANNELS, "jsonl"),
        (FORECAST, "parquet"),
        (CLUSTER + " --key turbine", "csv"),
        (CLUSTER, "jsonl"),
    ],
    ids=["learn", "channels", "forecasts", "cluster", "cluster with no key"],
)
def test_it_makes_the_very_page_that_the_run_made_and_changes_nothing_else(line, file_format):
    keys = ["007", "=1+1", f'a,"b"\n{HOSTILE[0]}']
    save([*(rows := farm(turbines=keys)), rows[-1] | {"power": "ERR", "time": "2024-01-07"}])
    run(f"{line} --format {file_format}")
    before = contents("out")
    page = made_again()
    assert contents("out") == before
    assert page.data["series"] and "9999" in page.text


@pytest.mark.parametrize("golden", ["learn_v1", "learn_v2", "cluster_v2"])
def test_it_reads_the_folders_of_earlier_releases(golden):
    shutil.copytree(GOLDEN / golden, "out")
    before = contents("out")
    page = made_again()
    assert contents("out").keys() - before.keys() == {PAGE}
    if golden == "learn_v1":
        assert len(page.data["series"]) == 3 and "found no incidents" in page.text
    elif golden == "cluster_v2":  # It has only what a later run needs.
        assert "found 2 incidents, but the folder has 0" in page.text and not page.board
    else:
        assert any("jumped to 9999" in sentence for _, sentence in page.alerts)


@pytest.mark.parametrize("golden", ["learn_v3", "cluster_v3"])
@pytest.mark.parametrize("is_noted", [True, False], ids=["noted", "of 0.2.0"])
def test_it_reads_a_live_jobs_folder(golden, is_noted):
    as_live(golden)
    summary = json.loads((GOLDEN / golden / "summary.json").read_text())
    if is_noted:
        noted = {name: summary[name] for name in ("version", "command", "job")}
        Path("out", LIVE_JOB).write_text(json.dumps(noted))
    page = made_again()
    name = "power" if is_noted or golden == "cluster_v3" else "value"
    assert page.text.count(f"{name} jumped to 9999") == 1
    assert len(set(map(tuple, page.alerts))) == len(page.alerts)
    assert f"{summary['rows']['read']} rows of " in page.text and "a live job" in page.text
    report("out")  # The page that is there is its own.
    assert not Path("out/manifest.json").exists()


def test_a_live_jobs_page_does_not_stop_a_run_from_resuming_it(rows):
    as_live("learn_v3")
    report("out")
    save(rows[309:])
    run(f"{LEARN} --resume out")
    assert "Earlier runs" in PAGE.read_text("utf-8")


def test_it_overwrites_no_file_but_a_report():
    shutil.copytree(GOLDEN / "learn_v3", "out")
    for path in (PAGE, Path("notes.html")):
        path.write_text("mine")
    before = contents(".")
    assert "is in the way" in report("out", status=1)
    assert "is in the way" in report("out", "--output", "notes.html", status=1)
    assert contents(".") == before
    assert "Open page.html" in report("out", "--output", "page.html")
    assert PAGE.read_text() == "mine" and Page(Path("page.html").read_text("utf-8")).alerts


def test_a_folder_with_no_results_or_a_damaged_file_is_refused_plainly():
    assert "nowhere has no results" in report("nowhere", status=1)
    assert not Path("nowhere").exists()
    shutil.copytree(GOLDEN / "learn_v3", "out")
    with Path("out/predictions/part-00000.csv").open("a") as file:
        file.write("one,two\n")
    assert "A file of predictions is lost or damaged" in report("out", status=1)


def test_damage_to_what_is_only_drawn_fails_no_run(rows):
    save(rows[:330])
    run(LEARN)
    for name in ("predictions/part-00000.csv", "reports/drawn.parquet"):
        Path("out", name).write_bytes(Path("out", name).read_bytes()[:-40] + b'"\xff')
    save(rows[330:])
    run(f"{LEARN} --resume out")
    assert [len(each["time"]) for each in Page(PAGE.read_text("utf-8")).data["series"]] == [34] * 3


ODD = st.text(st.sampled_from("\0\r\n\t \"',\\=-#{a\ufeff\u2028é"), max_size=6)
NAMES = ODD.filter(lambda name: name and "\0" not in name)  # Arrow ends a field's name there.


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
@given(texts=st.lists(ODD, min_size=1, max_size=4), feature=NAMES)
@example(texts=["a", "x" * (20 << 20)], feature="long")
def test_any_text_is_read_back_as_it_was_written(tmp_path_factory, file_format, texts, feature):
    path = tmp_path_factory.mktemp("odd") / f"part.{file_format}"
    table = pa.table({"key": texts, "row": [{feature: 1.5}] * len(texts)})
    path.write_bytes(encode(table, file_format))
    with open_tables() as db:
        add_views(db, {"features": [feature]}, {"outliers": [path]})
        found = db.execute("SELECT key, point FROM outliers ORDER BY place").fetchall()
    assert found == [(text, [1.5]) for text in texts]


def test_earlier_runs_are_a_click_away_and_lead_up_to_todays_rows(rows, tmp_path):
    for day, part in enumerate([rows[:330], rows[330:380], rows[380:], rows[380:]]):
        save(part)
        run(LEARN + " --resume out" * (day > 0))
        if day == 2:
            today = Page(PAGE.read_text("utf-8"))
            assert made_again().html == today.html
    assert PAGE.read_text("utf-8") == today.html  # The last run was a retry.
    assert made_again().data == today.data
    links = [attrs["href"] for tag, attrs in today.tags if "reports/" in attrs.get("href", "")]
    assert links == ["reports/part-00001.html", "reports/part-00000.html"]
    assert re.search(r"to 2024-01-05 13:00 [1-9] new", today.text)
    assert [len(each["time"]) for each in today.data["series"]] == [144] * 3

    first = Page(Path("out", links[1]).read_text("utf-8"))
    assert len(first.html) < 200_000 and "jumped to 9999" in first.text
    if BROWSER:
        steps = 'seen.drawn = all("#series .js-line").length; seen.back = all("#runs a")[0].href;'
        seen = browse(first, tmp_path / "out" / "reports", steps, loads=1)
        assert seen["drawn"] > 0 and seen["back"] == PAGE.resolve().as_uri()


def test_a_resumed_clustering_is_drawn_over_the_past_as_it_then_was(rows):
    save(rows[:288])
    run(CLUSTER)
    save([row | {"power": row["power"] + 5000} for row in rows[288:]])
    run(f"{CLUSTER} --resume out")
    page = Page(PAGE.read_text("utf-8"))
    power = page.data["features"].index("power")
    *before, last = page.data["series"][0]["windows"]
    usual = [value for each in before if each["earlier"] for value in each["points"][power]]
    assert len(usual) > 100 and max(usual) < 500 < min(last["points"][power])
    assert made_again().html == page.html
