"""The transforms on streams: panes, ids across a backlog, and what an update relies on."""

from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from beam_robust import ClusterWithOutliers
from beam_robust.blocks.parcels import unpack
from beam_robust.clustering import in_memory, overdue
from beam_robust.clustering.blocks import Block, unpack_rows
from beam_robust.clustering.naming import History, Namer
from beam_robust.clustering.ordering import InOrderFn
from beam_robust.clustering.results import Result
from tests.beam_robust.clustering.blobs import (
    FEATURES,
    as_dicts,
    cluster,
    outputs_of,
    readings,
    stamped,
)
from tests.beam_robust.fleet.worker import Bag, Cell, Worker, empty_cells
from tests.beam_robust.runners import PRISM, pipeline, run

GOLDEN = Path(__file__).parents[2] / "golden"


def stream_of(*events):
    """Each event is a list of rows, a record batch, or a time for the watermark."""
    stream = Stream().advance_watermark_to(0)
    for event in events:
        if isinstance(event, list):
            stream.add_elements(list(map(stamped, event)))
        elif isinstance(event, pa.RecordBatch):
            stream.add_elements([TimestampedValue(event, min(event["t"].to_pylist()))])
        else:
            stream.advance_watermark_to(event)
    return stream.advance_watermark_to_infinity()


def cluster_stream(*events, n_clusters=3, **options):
    transform = ClusterWithOutliers(n_clusters, features=FEATURES, **options)
    return as_dicts(run(lambda p: outputs_of(p | stream_of(*events) | transform), streaming=True))


@pytest.mark.parametrize(
    ("windows", "options"),
    [
        (FixedWindows(60), {}),
        (SlidingWindows(120, 60), {"time": "t"}),
        (Sessions(10), {}),
        (Sessions(10), {"time": "t"}),
        (FixedWindows(60), {"summary_size": 1000, "n_outliers": 1}),
        (SlidingWindows(120, 60), {"summary_size": 1000}),
    ],
)
def test_a_stream_gives_what_bounded_input_gives(windows, options):
    if "summary_size" in options and not PRISM:
        pytest.skip("the timers of Python's streaming runner hold no watermark")
    rows = readings(range(60), glitches={7}) + readings(range(120, 180), [(0, 0), (70, 70)], {150})
    parts = [rows[30:90], rows[:30], rows[90:]]
    if "time" in options:
        parts = list(map(pa.RecordBatch.from_pylist, parts))
    streamed = cluster_stream(*parts[:2], 125, parts[2], window=windows, **options)
    bounded = cluster(rows, windows, **{k: v for k, v in options.items() if k != "time"})
    assert streamed.outliers == bounded.outliers != []
    assert streamed.centers == [
        window | {name: pytest.approx(window[name]) for name in ("cost", "radii")}
        for window in bounded.centers
    ]


def test_early_and_late_panes_are_marked_and_restate_the_window():
    rows = readings(range(100), glitches={99})
    early_and_late = beam.WindowInto(
        FixedWindows(100),
        trigger=trigger.AfterWatermark(early=trigger.AfterCount(60), late=trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.DISCARDING,
        allowed_lateness=500,
    )
    events = rows[:60], 10, rows[60:99], 150, 160, rows[99:], 170
    found = cluster_stream(*events, window=early_and_late)
    panes = [(c["pane"], c["revision"], c["n_rows"], c["ids"]) for c in found.centers]
    assert panes[:3] == [
        ("early", 0, 60, [0, 1, 2]),
        ("on_time", 1, 99, [0, 1, 2]),
        ("late", 2, 100, [0, 1, 2]),
    ]
    assert (found.outliers[0]["pane"], found.outliers[0]["row"]) == ("late", rows[99])


@pytest.mark.parametrize(
    ("windows", "options"),
    [
        (FixedWindows(60), {}),
        (FixedWindows(60), {"time": "t"}),
        (FixedWindows(60), {"summary_size": 1000}),
        (beam.WindowInto(FixedWindows(60), allowed_lateness=20), {}),
        (SlidingWindows(80, 40), {}),
        (SlidingWindows(80, 40), {"time": "t"}),
        (Sessions(10), {}),
        (Sessions(10), {"time": "t"}),
    ],
)
def test_a_row_that_comes_after_its_window_has_closed_is_set_aside(windows, options):
    if "summary_size" in options and not PRISM:
        pytest.skip("the timers of Python's streaming runner hold no watermark")
    first, second, third = (readings(range(start, start + 30)) for start in (0, 300, 600))
    # In a window that was clustered, in one that had no row, and in one that is still open.
    stragglers = readings([5.5, 130.5, 305.5])
    events = [first, 290, second, stragglers, 590, third]
    if "time" in options:
        events = [pa.RecordBatch.from_pylist(e) if isinstance(e, list) else e for e in events]
    found = cluster_stream(*events, window=windows, **options)
    assert [(bad["event_time"], bad["row"]) for bad in found.invalid] == [
        (row["t"], row) for row in stragglers[:2]
    ]
    assert {bad["reason"] for bad in found.invalid} == {overdue.REASON}
    last_revisions = {window["window_start"]: window["n_rows"] for window in found.centers}
    assert sum(last_revisions.values()) == 91 * (2 if isinstance(windows, SlidingWindows) else 1)


@pytest.mark.parametrize(
    ("windows", "sizes"),
    [
        (beam.WindowInto(FixedWindows(60), allowed_lateness=100), [30, 31]),
        (SlidingWindows(120, 60), [30, 31]),
    ],
)
def test_a_late_row_that_some_window_still_takes_is_not_set_aside(windows, sizes):
    found = cluster_stream(readings(range(30)), 100, readings([5.5]), 110, window=windows)
    assert [window["n_rows"] for window in found.centers][:2] == sizes
    assert found.invalid == []


@pytest.mark.parametrize("watermark", [60, 61])
@pytest.mark.parametrize("options", [{}, {"summary_size": 1000}])
def test_a_row_that_is_only_just_overdue_does_not_replace_its_window(watermark, options):
    if options and not PRISM:
        pytest.skip("the timers of Python's streaming runner hold no watermark")
    rows, straggler = readings(range(90)), readings([5.5])
    found = cluster_stream(rows, watermark, straggler, 200, window=FixedWindows(60), **options)
    reports = [(window["revision"], window["n_rows"]) for window in found.centers]
    assert reports[1:] == [(0, 30)]
    # A watermark at the very end may leave the window open.
    assert reports[0] == (0, 61 - len(found.invalid)) and (found.invalid or watermark == 60)


def test_a_session_keeps_its_first_rows_while_it_goes_on_and_the_one_before_closes():
    events = [each for at in range(100, 200, 5) for each in (readings(range(at, at + 5)), at)]
    found = cluster_stream(readings(range(20)), *events, window=Sessions(10))
    first, *second = (window["n_rows"] for window in found.centers)
    assert (first, sum(second)) == (20, 100)
    assert len(second) == 1 or PRISM  # It merges only those that the watermark passes at once.
    assert found.invalid == []


@pytest.mark.parametrize("seed", range(4))
def test_each_row_is_in_a_window_or_set_aside_whenever_it_comes(seed):
    rng, events = np.random.default_rng(seed), []
    rows = readings(np.arange(0.5, 300).tolist(), seed=seed)
    comes = np.arange(300) + rng.exponential(15, 300)
    for step in range(0, 500, 25):
        events += [[rows[at] for at in np.flatnonzero(comes // 25 == step // 25)], step + 7]
    windows = beam.WindowInto(FixedWindows(30), allowed_lateness=[0, 10][seed % 2])
    found = cluster_stream(*filter(None, events), window=windows, assignments=True)
    placed = {each["event_time"] for each in found.assignments}
    set_aside = [bad["event_time"] for bad in found.invalid]
    assert set_aside and sorted([*placed, *set_aside]) == [row["t"] for row in rows]


def test_ids_follow_event_time_when_the_watermark_jumps_over_many_windows():
    # Each window is within reach of its neighbours only.
    rows = [
        {"t": 10 * window + side, "x": 3.0 * window + 2 * side, "y": 0.0}
        for window in range(40)
        for side in (0, 1)
    ]
    found = cluster_stream(rows[::-1], n_clusters=1, window=FixedWindows(10))
    assert [window["ids"] for window in found.centers] == [[0]] * 40


def test_a_backlog_of_windows_is_named_in_one_bundle():
    result = Result.from_bytes(unpack((GOLDEN / "clustering_state_1.bin").read_bytes())[1])
    ends = [second * 10**6 for second in range(1, 301)]
    settings = ClusterWithOutliers(3, features=FEATURES).settings
    worker = window_worker(Namer(settings))
    for end in reversed(ends):
        data = result._replace(pane=result.pane._replace(start=end - 10**6, end=end)).to_bytes()
        worker.deliver(("key", data), Timestamp(micros=end - 1000))
    assert not worker.out

    worker.fire(worker.timers["key"].in_one_bundle(watermark=300), "key")

    assert [Result.from_bytes(data).pane.end for _, data in worker.out["predictions"]] == ends
    assert worker.stored_bytes() < 100 * len(data)


def window_worker(machine):
    def cells():
        old = {name: Bag() for name in ("soon", "later", "last")}
        return empty_cells() | old | {"history": Cell(), "due": Cell()}

    return Worker(InOrderFn(machine), cells)


def test_results_come_out_on_time_for_a_later_window():
    def build(pipeline):
        rows = readings(range(200), glitches={5, 150})
        stream = pipeline | stream_of(rows[:100], 100, 120, rows[120:], 200, 300)
        report = stream | ClusterWithOutliers(3, features=FEATURES, window=FixedWindows(100))
        times = report.outliers | beam.Map(
            lambda outlier, at=beam.DoFn.TimestampParam: (outlier.row["t"], float(at))
        )
        return {"times": times}

    assert sorted(run(build, streaming=True).times) == [(5, 99.999), (150, 199.999)]


def test_a_window_past_the_limit_is_set_aside_and_the_stream_goes_on(monkeypatch):
    monkeypatch.setattr(in_memory, "MAX_ROWS", 50)
    rows = readings(range(130))
    found = cluster_stream(rows, window=FixedWindows(100))
    assert [bad["row"] for bad in found.invalid] == rows[:100]
    assert "set summary_size" in found.invalid[0]["reason"]
    assert [window["n_rows"] for window in found.centers] == [30]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "never ends"),
        ({"window": Sessions(5), "summary_size": 1000}, "not sessions"),
        (
            {"window": beam.WindowInto(FixedWindows(5), allowed_lateness=1), "summary_size": 1000},
            "no allowed lateness",
        ),
    ],
)
def test_windows_that_cannot_work_are_refused(options, message):
    stream = pipeline(streaming=True) | stream_of()
    with pytest.raises(ValueError, match=message):
        _ = stream | ClusterWithOutliers(3, features=FEATURES, **options)


def test_the_steps_with_state_keep_their_names():
    job = pipeline(streaming=True)
    _ = job | stream_of() | ClusterWithOutliers(3, features=FEATURES, window=FixedWindows(5))
    steps = "Group", "NameInOrder", "Overdue/Compare"
    assert {f"ClusterWithOutliers/{step}" for step in steps} <= job.applied_labels


def test_state_of_format_1_opens():
    block, result, history = unpack((GOLDEN / "clustering_state_1.bin").read_bytes())
    rows = readings(range(30), glitches={5})
    block, result = Block.from_bytes(block, 2), Result.from_bytes(result)
    assert unpack_rows(block.rows) == rows
    assert np.array_equal(block.points, [[row["x"], row["y"]] for row in rows])
    assert np.flatnonzero(result.model.place(block.points).flagged).tolist() == [5]
    assert unpack_rows(result.placed[0].rows) == [rows[5]]
    following = result._replace(pane=result.pane._replace(start=10**8, end=2 * 10**8))
    assert History(history).name(following) == (result.names.ids, [], [])


def test_stored_copies_and_receipts_are_compared():
    due, stored = unpack((GOLDEN / "overdue_state_3.bin").read_bytes())
    cells = {name: Bag() for name in stored}
    for name, values in stored.items():
        cells[name].values = values
    compare = overdue._CompareFn(ClusterWithOutliers(3, features=FEATURES).settings)
    [lost] = compare.on_timer(Timestamp(micros=due), **cells)
    assert lost.value == ("a", Timestamp(7), overdue.REASON, readings([7])[0])
    assert not any(bag.values for bag in cells.values())


def test_state_of_a_later_format_is_refused():
    with pytest.raises(ValueError, match="has format 4"):
        unpack(b"\x04")
