"""Holding the watermark back while a backlog is read.

One Kafka record that is stamped ahead moves its partition's watermark to the present, and windows
would then drop all the old records behind it.
"""

import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import TimerSpec, on_timer
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

_PRESENT, _HOLD_SECONDS = 60, 30
# A backlog fills its bundles. A few records from a slow clock must not stall the job.
_LEAST_ROWS, _SLOW_SHARE = 100, 10
_RELEASE = beam.DoFn.TimerParam(TimerSpec("release", TimeDomain.REAL_TIME))


class NoticeBacklogFn(beam.DoFn):
    """Gives a pair stamped where to hold, for old records that follow one of the present."""

    _latest = 0  # Of the process, since a partition's bundles go to any of its instances.

    def start_bundle(self) -> None:
        self._stamps: list[int] = []

    def process(self, _: Any, stamped: Any = beam.DoFn.WindowedValueParam) -> None:
        self._stamps.append(stamped.timestamp_micros)

    def finish_bundle(self) -> Iterator[Any]:
        stamps, now, before = sorted(self._stamps), time.time() * 1e6, self._latest
        latest = NoticeBacklogFn._latest = max([before, *stamps[-1:]])
        old = stamps[len(stamps) // _SLOW_SHARE] if len(stamps) >= _LEAST_ROWS else latest
        present, future = now - _PRESENT * 1e6, now + _PRESENT * 1e6
        if before < present and latest > future:
            # The jump itself. What follows it is not known yet, so the watermark stays where it is.
            old = 0
        if old < present <= latest:
            yield GlobalWindows.windowed_value((str(old), 0), Timestamp(micros=old))


class HoldFn(beam.DoFn):
    """Puts out nothing. Until its timer fires, the watermark stays at the pair's stamp."""

    def process(self, _: tuple[str, int], timer: Any = _RELEASE) -> None:
        timer.set(Timestamp.now() + _HOLD_SECONDS)

    @on_timer(_RELEASE.timer_spec)
    def release(self) -> None:
        pass


def held(rows: beam.PCollection, payloads: beam.PCollection) -> beam.PCollection:
    old = payloads | "Backlog" >> beam.ParDo(NoticeBacklogFn()).with_output_types(tuple[str, int])
    hold = old | "Hold" >> beam.ParDo(HoldFn())
    hold.element_type = rows.element_type
    return (rows, hold) | "Held" >> beam.Flatten()
