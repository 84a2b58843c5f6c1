"""How far the input's times can be trusted. One mistyped year must not make all later rows late."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

_FEW = 8  # times that are taken for mistakes, whatever else the input holds
_LOOKED_AT, _REMEMBERED = 4096, 256  # latest minutes that have rows
_FAR = 10  # times as long as what follows
HOUR, DAY, MONTH = 60, 24 * 60, 30 * 24 * 60  # in minutes


def trusted_until(minutes: np.ndarray, counts: np.ndarray, clock: Mapping[str, Any]) -> int | None:
    """The last minute before rows that are far ahead of the rest, if the input has such.

    They follow a gap that dwarfs the time which they cover. Many are doubted only beside more
    rows that go on from the earlier runs. A few with no others are doubted in one run, and trusted
    if the next bears them out. A leap from the past into the future is never trusted.

    Args:
        minutes: Those in which the input has rows, in order, with the `counts` of the rows.
        clock: What `advanced` gave for the earlier run.

    >>> day = np.arange(0, 1440, 10)
    >>> trusted_until(np.append(day, 525_600), np.ones(145), {})
    1430
    """
    earlier = clock.get("minutes", [])
    times = np.union1d(np.array(earlier, np.int64), minutes)
    leap = _before_leap(times, earlier)
    times = times[-_LOOKED_AT:]
    gaps, half = np.diff(times), (len(times) - 1) // 2
    usual = np.sort(gaps[:half])[-3] if half >= _FEW else MONTH
    after = np.arange(len(gaps), 0, -1)
    for at in half + np.flatnonzero((gaps > np.maximum(_FAR * usual * after, HOUR))[half:]):
        if earlier and times[at] < earlier[-1]:
            continue
        ahead = counts[minutes > times[at]].sum()
        new = counts[minutes > earlier[-1]].sum() if earlier else 0
        alone = earlier and clock["doubted"] in (None, minutes[-1])
        if 2 * ahead < new or (after[at] <= _FEW and (2 * ahead < counts.sum() or alone)):
            return int(times[at] if leap is None else min(times[at], leap))
    return leap


def _before_leap(times: np.ndarray, earlier: list[int]) -> int | None:
    # A wrong zone is off by less than a day, and made-up rows run on with no leap.
    past = int(times.searchsorted(time.time() / 60 + DAY))
    if not 1 < past < len(times) or (earlier and earlier[-1] >= times[past]):
        return None
    steps = np.diff(times[: past + 1])
    return int(times[past - 1]) if steps[-1] > max(_FAR * np.median(steps[:-1]), MONTH) else None


def advanced(clock: Mapping[str, Any], trusted: np.ndarray, minutes: np.ndarray) -> dict[str, Any]:
    """The latest `minutes` that are trusted, and the input's last if all its were `doubted`."""
    known = np.union1d(np.array(clock.get("minutes", []), np.int64), trusted)[-_REMEMBERED:]
    doubted = None if len(trusted) else int(minutes[-1]) if len(minutes) else clock.get("doubted")
    return {"minutes": known.tolist(), "doubted": doubted}
