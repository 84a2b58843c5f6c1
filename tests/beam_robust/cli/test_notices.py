import json
import shutil
from datetime import timedelta
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue

from beam_robust.cli.jobs.notices import Paging
from beam_robust.cli.report.folder import write_page
from beam_robust.streams import kafka
from river_ext import Receiver
from river_ext.notices import receiver
from tests.beam_robust.cli import kills
from tests.beam_robust.cli.command import (
    LEARN,
    START,
    contents,
    farm,
    instant,
    invoke,
    refusal,
    run,
    save,
    table,
)
from tests.beam_robust.cli.test_folder import CUT, GOLDEN
from tests.river_ext.notices.fleets import SECRET, webhook

CLUSTER = (
    "cluster farm.csv --key turbine --time time --features wind,power --window 1d --clusters 2"
)
RESUME = f"{LEARN} --resume out"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(receiver, "PAUSES", ())


def troubled_farm():
    """A spike, an outage of all turbines but one, unreadable values, and a lasting fault."""
    rows = []
    for row in farm(300, ["007", "7", "north", "=south"]):
        hour, key = (instant(row["time"]) - START) // timedelta(hours=1), row["turbine"]
        row["power"] += 500 * (key == "north" and hour >= 190)
        row["wind"] = "off" if key == "7" and 230 <= hour < 260 else row["wind"]
        rows += [row] * (key == "north" or not 130 <= hour < 170)
    return rows


@pytest.mark.parametrize("line", [LEARN, CLUSTER], ids=["learn", "cluster"])
def test_daily_runs_write_and_send_what_one_long_run_does(rows, line):
    save(rows := troubled_farm())
    with webhook() as long, webhook() as daily:
        whole = run(f"{line} --notify {long.url}", "whole")
        news = []
        for start, stop in (("01", "07"), ("07", "09"), ("09", "11"), ("11", "31")):
            save([row for row in rows if start <= row["time"][8:10] < stop])
            out = run(f"{line} {'--resume out' * (start > '01')} --notify {daily.url}")
            news += [each["id"] for each in table("notices") if each["new"] == "true"]
    assert sorted(daily.took, key=str) == sorted(long.took, key=str)
    assert sorted(news) == sorted(each["id"] for each in whole["notices"])
    by_id = [{e["id"]: e | {"new": ""} for e in table("notices", f)} for f in ("out", "whole")]
    assert by_id[0] == by_id[1] and len(table("notices")) == len(news)
    told = {(each["kind"], each["keys"], each["ended"]) for each in whole["notices"]}
    assert told >= {("silence", "3", "true")}
    [lapse] = (each for each in whole["notices"] if each["kind"] == "invalid value")
    assert instant(lapse["at"]) == START + timedelta(hours=234)
    assert whole.printed.startswith(f"{len(news)} new notices")
    assert "Earlier notices: " in out.printed


def test_what_a_receiver_missed_is_sent_by_a_later_run_and_its_url_is_nowhere(
    rows, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    with webhook(lambda _: 503) as down, webhook() as up:
        monkeypatch.setenv("BEAM_ROBUST_NOTIFY", f"{down.url} {up.url}")
        first = run(LEARN)
        assert "URL 1 of --notify did not take 2 messages (status 503)" in first.printed
        assert SECRET not in f"{first.printed}{caplog.text}{contents('out')}"
        monkeypatch.delenv("BEAM_ROBUST_NOTIFY")
        assert "still unsent" in run(RESUME).printed
        down.answer = lambda _: 200
        run(f"{RESUME} --notify {down.url}/mended --notify {up.url}", "next")
    assert down.took == up.took and [each["ended"] for each in up.took] == [False, True]
    assert json.loads(Path("next/manifest.json").read_text())["owed"] == [[], []]


def test_no_kill_loses_a_notice(rows):
    save(rows[:240])
    run(LEARN)
    save(rows[240:])
    with webhook() as hook:
        with kills.remains("out") as copies:
            run(f"{RESUME} --notify {hook.url}")
        expected = list(hook.took)
        by_manifest = {(copy / "manifest.json").read_bytes(): copy for copy in copies}
        unsent = [copy for text, copy in by_manifest.items() if b'"owed": [[]]' not in text]
        assert len(expected) == 2 and len(unsent) == 3  # Old; new; and new with its files in place.
        for copy in unsent:
            hook.took.clear()
            kills.put_back(copy, "out")
            assert "1 new notice:" in run(f"{RESUME} --notify {hook.url}").printed
            assert hook.took == expected and len(table("notices")) == 1


def test_with_another_number_of_urls_each_is_owed_everything():
    owed, one = [[{"id": "b"}], [{"id": "a"}, {"id": "b"}]], Receiver("http://127.0.0.1:9/")
    assert Paging(receivers=[one]).owed(owed, []) == [[{"id": "a"}, {"id": "b"}]]


@pytest.mark.parametrize(
    "mistake",
    [
        "--notify htps://127.0.0.1/{}",
        "--notfy http://127.0.0.1/{}",
        "--notfy=http://127.0.0.1/{}",
        "--notify http://127.0.0.1:9/ http://127.0.0.1/{}",
        "--notify http://127.0.0.1:9/ slack://{}",
        "--notify= http://127.0.0.1/{}",
    ],
)
def test_a_mistyped_url_is_refused_and_not_quoted(rows, mistake):
    assert SECRET not in refusal(f"{LEARN} {mistake.format(SECRET)}")


def live(rows, monkeypatch, options, output="out"):
    last = instant(rows[-1]["time"]).timestamp()
    messages = [TimestampedValue((None, json.dumps(row).encode()), last) for row in rows]
    source = test_stream.TestStream().add_elements(messages).advance_watermark_to(last + 1e7)
    for _ in range(3):
        source.advance_processing_time(61)
    source.advance_watermark_to_infinity()
    monkeypatch.setattr(kafka, "ReadFromKafka", lambda *_, **__: source | beam.Map(tuple))
    line = LEARN.replace("farm.csv", "kafka://127.0.0.1:9092/farm --log-append-time")
    done = invoke(f"{line} --runner BundleBasedDirectRunner --lateness 9d {options}", output)
    assert done.exit_code == 0, done.output
    return table("notices", output)


def test_a_live_run_writes_and_sends_its_notices(rows, monkeypatch):
    with webhook() as hook:
        told = live(rows, monkeypatch, f"--notify {hook.url}")
    spikes = [each for each in told if each["key"] == "007" and each["kind"] == "spike"]
    assert sorted(each["ended"] for each in spikes) == ["false", "true"]
    assert spikes[0]["text"].startswith("power jumped to 9999")
    assert len(hook.took) == len(told)
    page = write_page("out")[1].html
    assert "<h1>power by turbine" in page and page.count("power jumped to 9999") == 1
    assert hook.url not in page + Path("out/live-job.json").read_text()


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(("golden", "ends"), [("learn_v2", 0), ("learn_v3", 1)])
def test_a_stored_folders_open_alert_is_not_told_again(rows, monkeypatch, golden, ends, is_live):
    with webhook() as hook:
        options = f"--resume '{GOLDEN / golden}' --notify {hook.url}"
        if is_live:
            live(rows[CUT:], monkeypatch, options)
        else:
            save(rows[CUT:])
            assert run(f"{LEARN} {options}").printed.startswith("0 new notices")
    assert [each["ended"] for each in hook.took if each["kind"] != "silence"] == [True] * ends


def test_a_damaged_memory_of_notices_is_named(rows):
    shutil.copytree(GOLDEN / "learn_v3", "out")
    Path("out/ledger/storms.json").write_text('{"version": 3, "storms": [{}]}')
    assert "storms.json: the saved notices are damaged" in refusal(RESUME)
