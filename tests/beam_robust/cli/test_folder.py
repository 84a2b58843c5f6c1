"""A folder keeps every run's results, loses no file of its user's, and survives a kill."""

import json
import os
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from beam_robust.cli.jobs import history
from beam_robust.cli.report import folder as report_folder
from beam_robust.cli.writing.manifest import Manifest
from tests.beam_robust.cli import kills
from tests.beam_robust.cli.command import (
    CLUSTER,
    LEARN,
    contents,
    farm,
    invoke,
    refusal,
    run,
    save,
    table,
)
from tests.beam_robust.cli.test_alerts import CUT
from tests.beam_robust.cli.test_cluster_resume import CUT as CLUSTER_CUT
from tests.beam_robust.cli.test_cluster_resume import LINE, faulty_farm

pytestmark = pytest.mark.usefixtures("rows")
GOLDEN = Path(__file__).parents[2] / "golden"


def test_models_are_replaced_only_when_the_user_says_so():
    run(LEARN, "other")
    run(CLUSTER)
    before = contents("out")
    for line in (LEARN, CLUSTER, f"{LEARN} --resume other", "predict farm.csv --models other"):
        message = refusal(line)
        assert "--resume out" in message and "--overwrite" in message
    assert contents("out") == before
    run("predict farm.csv --models other", "scored")
    run("predict farm.csv --models other", "scored")
    assert len(table("predictions", "scored")) == 432


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "summary.json",
        "manifest.json",
        "outliers/part-00000.csv",
        "models/part-00000.csv",
    ],
)
def test_a_file_that_no_run_wrote_is_never_replaced(name):
    (path := Path("out", name)).parent.mkdir(parents=True)
    path.write_text('{"mine": 1}')
    before = contents("out")
    assert name in refusal(f"{LEARN} --overwrite")
    assert contents("out") == before


def test_a_run_does_not_replace_its_input():
    run(LEARN)
    line = "learn out/predictions --key key --time event_time --target target --overwrite"
    assert "would replace its input" in refusal(line)


def test_a_manifest_reaches_no_file_outside_its_folder_and_a_later_one_is_refused():
    run(LEARN)
    saved = json.loads((path := Path("out/manifest.json")).read_text())
    path.write_text(json.dumps(saved | {"pending": {"../farm.csv": None}}))
    assert "outside that folder" in refusal(f"{LEARN} --resume out")
    path.write_text(json.dumps(saved | {"version": 4}))
    assert "Upgrade beam-robust" in refusal(f"{LEARN} --resume out")
    assert Path("farm.csv").exists()


def listed(folder):
    """The content of each file that the manifest names."""
    manifest = Manifest.load(str(folder))
    return {name: Path(manifest.path(name)).read_bytes() for name in manifest.files}


def results(*names):
    return {
        name: sorted(str(record | {"revision": 0, "new_alert": 0}) for record in table(name))
        for name in names
    }


@pytest.mark.parametrize(
    ("line", "tables"),
    [(LEARN, ["predictions", "models"]), (CLUSTER, ["centers", "unfinished"])],
    ids=["learn", "cluster"],
)
def test_a_kill_at_any_file_operation_leaves_the_old_folder_or_the_new(rows, line, tables):
    save([row | {"wind": 99} if i == 297 else row for i, row in enumerate(rows[:300])])
    run(f"{line} --sentinel -1")
    old, tables = listed("out"), [*tables, "outliers", "incidents"]
    save([*rows[300:-1], rows[-1] | {"power": -9999}])
    line += " --resume out --fail-on-alert"
    with kills.remains("out") as copies:
        assert invoke(line).exit_code == 3
    new, expected = listed("out"), results(*tables)
    assert len(copies) > 30
    assert {(listed(copy) == old, listed(copy) == new) for copy in copies} == {
        (True, False),
        (False, True),
    }

    def in_place(copy):
        files = (path for path in copy.rglob("[!.]*") if ".staging" not in str(path))
        return frozenset(
            (path.relative_to(copy), path.stat().st_ino) for path in files if path.is_file()
        )

    for copy in {in_place(copy): copy for copy in copies}.values():
        kills.put_back(copy, "out")
        assert invoke(line).exit_code == 3  # Nobody has heard of the alert yet.
        assert results(*tables) == expected
        assert json.loads(Path("out/summary.json").read_text())["reading"]["sentinels"]
        files = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.*")}
        assert files == {"manifest.json", *listed("out")}
    assert invoke(line).exit_code == 0


def test_a_manifest_names_only_files_that_would_outlast_a_power_cut(rows, monkeypatch):
    flushed, unflushed, rename = set(), [], os.rename

    def checked_rename(source, target):
        if target.endswith("manifest.json"):
            waiting = filter(None, json.loads(Path(source).read_text())["pending"].values())
            paths = [Path(source), *(Path("out", name) for name in waiting)]
            unflushed.append([path for path in paths if path.stat().st_ino not in flushed])
        rename(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "rename", checked_rename)
    run(LEARN)
    assert unflushed and not any(unflushed)
    assert {Path("out", name).stat().st_ino for name in ("", "models", "predictions")} <= flushed


@pytest.mark.parametrize("text", ['{"keys": {', "[]", '{"other": 1}'])
def test_a_damaged_memory_of_lapses_is_named(text):
    run(LEARN)
    Path("out/ledger/lapses.json").write_text(text)
    assert "lapses.json" in (message := refusal(f"{LEARN} --resume out"))
    assert "Restore or delete it" in message


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_a_folder_reads_whole_as_one_run_would(file_format):
    rows = [row | {"note": 'a "b",\nc'} for row in faulty_farm()]
    save(rows)
    run(f"{LINE} --format {file_format}", "whole")
    save(rows[:CLUSTER_CUT])
    run(f"{LINE} --format {file_format}")
    save(rows[CLUSTER_CUT:])
    run(f"{LINE} --resume out")
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(
        file_format, lambda path: pd.read_json(path, lines=True)
    )
    for name, column in {"centers": "cost", "outliers": "score", "incidents": "rows"}.items():
        expected = sorted(float(record[column]) for record in table(name, "whole"))
        parts = sorted(Path("out", name).glob(f"*.{file_format}"))
        assert sorted(pd.concat(map(read, parts))[column]) == pytest.approx(expected)
        found = duckdb.sql(f"SELECT {column} FROM 'out/{name}/*.{file_format}' ORDER BY 1")
        assert [value for (value,) in found.fetchall()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("golden", "cut"), [("learn_v1", 300), ("learn_v2", CUT), ("learn_v3", CUT)]
)
def test_a_folder_of_any_version_is_added_to(rows, golden, cut):
    shutil.copytree(GOLDEN / golden, "out")
    Path("out/predictions").mkdir(exist_ok=True)
    before, had = table("predictions"), golden != "learn_v1"
    save(rows[cut - 30 * had :])
    outputs = run(f"{LEARN} --resume out")
    assert table("predictions")[: len(before)] == before
    assert len(table("predictions")) == len(before) + len(rows) - cut
    assert (outputs.rows["warming"], outputs.rows["late"]) == (0, 30 * had)
    assert outputs.summary["repeated"] == 30 * (golden == "learn_v3")
    [alert] = table("incidents")
    assert (alert["open"], alert["new_alert"]) == ("false", "false" if had else "true")
    assert len(table("models")) == 3


@pytest.mark.parametrize("golden", ["cluster_v2", "cluster_v3"])
def test_a_cluster_folder_of_any_version_is_added_to(golden):
    shutil.copytree(GOLDEN / golden, "out")
    save(faulty_farm())
    outputs = run(f"{LINE} --resume out")
    assert outputs.rows == {"clustered": 96, "outliers": 48, "late": CLUSTER_CUT, "invalid": 0}
    assert outputs.summary["repeated"] == CLUSTER_CUT * (golden == "cluster_v3")
    if golden == "cluster_v3":
        assert [len(table(name)) for name in ("centers", "outliers", "incidents")] == [18, 49, 2]


def test_keep_trims_old_results_and_no_model_or_open_incident():
    rows = [r for r in farm(10 * 24) if r["turbine"] != "7" or r["time"] < "2024-01-03"]

    def days(first, last, year="2024"):
        part = [row for row in rows if f"{first:02}" <= row["time"][8:10] <= f"{last:02}"]
        save([row | {"time": year + row["time"][4:]} for row in part])
        return run(f"{LEARN} --keep 2d {'--resume out' * (first > 1)}")

    for first in range(1, 10, 2):
        days(first, first + 1)
    assert min(record["event_time"] for record in table("predictions")) == "2024-01-05T00:00:00Z"
    assert len(table("models")) == 3 and len(list(Path("out/ledger").glob("*.parquet"))) == 3
    assert [each["key"] for each in table("incidents") if each["open"] == "true"] == ["7"]
    days(9, 10)
    assert table("outliers") == []
    again = days(5, 6)  # Their prints are gone, and the spike must not be news again.
    assert (again.rows["late"], again.summary["new_alerts"], again["outliers"]) == (96, 0, [])
    kept = table("predictions")
    days(9, 10, year="2025")
    assert table("predictions")[: len(kept)] == kept


def test_other_folders_carry_the_prints_of_some_runs_and_then_doubt_older_rows(rows, monkeypatch):
    monkeypatch.setattr(history, "_CARRIED", 1)
    for day, part in enumerate((rows[:360], rows[360:390], rows[390:])):
        save(part)
        run(f"{LEARN} {f'--resume day{day - 1}' * bool(day)}", f"day{day}")
    save(rows)
    outputs = run(f"{LEARN} --resume day2")
    assert (outputs.rows["late"], outputs.summary["repeated"]) == (432, 72)
    assert (outputs["outliers"], outputs.summary["new_alerts"]) == ([], 0)


class Bucket(LocalFileSystem):
    """Files under `bucket:/` in the working folder, which move by a copy and a delete."""

    @classmethod
    def scheme(cls):
        return "bucket"

    def split(self, path):
        return tuple(path.rsplit("/", 1))

    def rename(self, sources, destinations):
        for source, destination in zip(sources, destinations, strict=True):
            Path(shutil.copy(source, "upload")).rename(destination)
            Path(source).unlink()

    def _list(self, prefix):
        for path in filter(Path.is_file, Path("bucket:").rglob("*")):
            if (name := str(path).replace(":/", "://")).startswith(prefix):
                yield FileMetadata(name, path.stat().st_size)

    def delete(self, paths):
        for path in map(Path, paths):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_an_object_store_is_added_to_and_the_slower_of_two_runs_is_refused(rows, monkeypatch):
    save(rows[:CUT])
    run(LEARN, "bucket://out")
    save(rows[CUT:])
    report = report_folder.make_report

    def overtaken(*args, **kwargs):
        monkeypatch.setattr(report_folder, "make_report", report)
        run(f"{LEARN} --resume bucket://out/", "bucket://out")
        return report(*args, **kwargs)

    monkeypatch.setattr(report_folder, "make_report", overtaken)
    assert invoke(f"{LEARN} --resume bucket://out", "bucket://out").exit_code == 1
    assert [len(table(name, "bucket:/out")) for name in ("predictions", "incidents")] == [432, 1]
    assert not list(Path("bucket:/out").glob(".*"))
