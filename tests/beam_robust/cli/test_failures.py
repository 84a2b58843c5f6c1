"""A mistake gets a message and a non-zero exit, and a failed run spoils nothing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from beam_robust.cli.report import folder as report_folder
from beam_robust.cli.writing import formats
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.fleet import packing
from tests.beam_robust.cli.command import CLUSTER, LEARN, contents, refusal, run, save

pytestmark = pytest.mark.usefixtures("rows")

MISTAKES = {
    LEARN.replace("power", "powr"): "no column 'powr'. Did you mean 'power'?",
    LEARN.replace("farm", "barn"): "No file matches barn.csv",
    LEARN.replace("--features wind,temp", "--lags 0 --no-seasons"): "nothing to predict from",
    f"{LEARN},power": "use --lags",
    f"{LEARN} --lag 2": "--lags",
    f"{LEARN} --sentinel none": "For a word, use --missing",
    f"{LEARN} --range wind=5:1": "COL=LOW:HIGH",
    f"{LEARN} --range wnd=0:9": "Did you mean 'wind'?",
    f"{LEARN} --range wind=-2:-1": "None of the 432 rows can be used.\n  432: 'wind' is outside",
    f"{LEARN} --timezone Mars": "not a time zone",
    f"{LEARN} --time-format dd/mm": "--time-format 'dd/mm' cannot be used",
    f"{LEARN} --lateness 1m": "--lateness is for kafka://",
    f"{LEARN} --direct_num_workers many": "invalid int value: 'many'",
    LEARN.replace("farm.csv", "kafka://localhost:9092/farm"): "needs a streaming runner",
    f"{CLUSTER} --window 7": "not a number with a unit",
    f"{CLUSTER} --outliers 0.5": "a share such as 1.5%",
    f"{CLUSTER} --features turbine --range turbine=0:1": "None of the 432 rows",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named_and_leaves_nothing_behind(line):
    message = refusal(line)
    assert MISTAKES[line] in message
    assert "Traceback" not in message
    assert not Path("out").exists()


def test_an_output_that_is_a_file_is_refused():
    assert "Cannot write to farm.csv" in refusal(LEARN, "farm.csv")


@pytest.mark.parametrize(
    ("owner", "name", "calls"),
    [(formats, "_for_csv", 4), (report_folder, "make_report", 1), (Manifest, "save", 1)],
    ids=["in the pipeline", "in the report", "while publishing"],
)
def test_a_failed_run_leaves_the_earlier_one_whole(rows, monkeypatch, owner, name, calls):
    save(rows[:300])
    run(LEARN)
    before = contents("out")
    save(rows[300:])
    original, countdown = getattr(owner, name), iter(range(calls - 1, -100, -1))

    def failing(*args, **kwargs):
        if next(countdown) == 0:
            raise OSError("No space left on device")
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, failing)
    message = refusal(f"{LEARN} --resume out")
    assert "No space left on device" in message
    assert "Traceback" not in message
    assert contents("out") == before


def test_a_run_that_loses_rows_is_not_saved(monkeypatch):
    run(LEARN)
    before = contents("out")
    whole = packing.keyed_block
    monkeypatch.setattr(packing, "keyed_block", lambda batch, *rest: whole(batch[2:], *rest))
    assert "432 rows were read, but 430 came out" in refusal(f"{LEARN} --overwrite")
    assert contents("out") == before


def test_a_new_run_replaces_only_what_the_command_wrote():
    run(f"{LEARN} --format parquet")
    Path("out/notes.txt").write_text("mine")
    Path("out/outliers/checked.csv").write_text("mine")
    run(f"{CLUSTER} --overwrite")
    files = sorted(path.as_posix() for path, data in contents("out").items() if data)
    assert len(list(Path("out/ledger").iterdir())) == 3
    assert [name for name in files if "/ledger/" not in name] == [
        "out/centers/part-00000.csv",
        "out/incidents/part-00000.csv",
        "out/invalid/part-00000.csv",
        "out/late/part-00000.csv",
        "out/manifest.json",
        "out/notes.txt",
        "out/notices/part-00000.csv",
        "out/outliers/checked.csv",
        "out/outliers/part-00000.csv",
        "out/report.html",
        "out/reports/drawn.parquet",
        "out/state/part-00000.parquet",
        "out/summary.json",
        "out/unfinished/part-00000.parquet",
    ]


def test_a_run_that_is_told_to_end_cleans_up(monkeypatch):
    run(LEARN)
    before = contents("out")
    monkeypatch.setattr(
        report_folder, "make_report", lambda *_, **__: signal.raise_signal(signal.SIGTERM)
    )
    assert "Aborted" in refusal(f"{LEARN} --lags 1 --overwrite")
    assert contents("out") == before


def test_a_second_run_is_refused_until_the_first_is_killed_and_then_clears_up():
    hold = (
        "from beam_robust.cli.writing.folder import taking_turn\n"
        "with taking_turn('out', None, False): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as first:
        first.stdout.readline()
        assert "Another run is writing to out" in refusal(LEARN)
        first.kill()
    assert len(list(Path("out").glob(".staging-*"))) == 1
    run(LEARN)
    assert not list(Path("out").glob(".*"))


def test_a_row_far_in_the_future_is_refused_in_the_commands_own_terms(rows):
    save([*rows, rows[0] | {"time": "2999-01-01T00:00:00Z"}])
    [reason] = run(LEARN).summary["invalid_reasons"]
    assert reason == "the time is more than 86400 s in the future"


def test_the_installed_command_prints_no_log_and_no_traceback():
    command = [Path(sys.executable).with_name("beam-robust"), *LEARN.split(), "--output", "out"]
    options = {"capture_output": True, "text": True, "env": os.environ | {"NO_COLOR": "1"}}
    good = subprocess.run(command, **options)
    assert good.returncode == 0
    assert [line for line in good.stderr.splitlines() if not line.startswith("Running: ")] == []
    assert "432  rows read" in good.stdout
    Path("out/models/part-00000.csv").write_text('key,snapshot\n7,"{}"\n')
    bad = subprocess.run([*command, "--resume", "out"], **options)
    assert (bad.returncode, bad.stdout) == (1, "")
    assert bad.stderr.startswith("Error: ") and len(bad.stderr.splitlines()) <= 2
