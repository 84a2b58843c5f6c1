"""A group's level: the median of what a panel of its keys last read, each on a common scale.

A key with a seat learns the line from the level to its own values. Its vote is its latest value,
taken back along that line. So keys of any scale agree, and the level does not move when one of
them joins, falls silent or breaks.
"""

import math
from typing import Any

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import part
from river_ext.filters.judging import LARGEST

SEATS = 16  # More would hardly steady the median, and each row pays for them.
FEWEST = 5  # The newer half of the votes count, and at least so many.
STALE = 2.5  # In a seat's usual gaps: how long its vote stands.
ABSENT = 200  # Rounds that a seat may miss before another key gets it.
SEASONED = 32  # Rows before a newcomer votes.
MEMORY = 5000  # Of a line, in rows.
CLIP = 3.0  # In standard deviations: how far a row counts. At twice that, it is refused.
PATIENCE = 1000  # Refused rows after which a key has changed for good, and starts a new line.
FAR = 4.0  # In standard deviations: a level that is beyond what the group has known.
CORRELATED = 0.7  # With the level. A flatter line would turn a key's noise into wild votes.

_SEAT = (
    *("code", "time", "gap", "value", "vote", "age"),  # Whose it is, or 0, and its latest reading.
    *("row", "round"),  # The group's count of rows at that reading, and since the one before.
    *("mean", "center", "slope"),  # Its line,
    *("count", "variance", "level_variance", "covariance", "noise", "refused"),  # and its sums.
)
SEAT = np.dtype([(name, "<f8") for name in _SEAT])
_GROUP = (
    *("level", "beyond", "gap"),  # The latest, and the way that it is far out, if any.
    "rows",  # How many it has had.
)
GROUP = np.dtype([(name, "<f8") for name in _GROUP])

Record = Any


@part(inline=True)
def _clear(seat: Record) -> None:
    seat.slope, seat.count, seat.mean, seat.center, seat.refused = 1.0, 0.0, 0.0, 0.0, 0.0
    seat.variance = seat.level_variance = seat.covariance = seat.noise = 0.0


@part(inline=True)
def _set_slope(seat: Record) -> None:
    """Without weather to go by, lines would only chase each other, and the common scale drift."""
    if seat.variance > 0 and seat.level_variance > 0:
        fitted = seat.covariance / seat.level_variance
        flattest = CORRELATED * math.sqrt(seat.variance / seat.level_variance)
        if fitted >= flattest or seat.count <= SEASONED:
            seat.slope = max(fitted, flattest)


@part(inline=True)
def _learn(seat: Record, level: float) -> None:
    along, own = level - seat.center, seat.value - seat.mean
    fitted = seat.covariance / seat.level_variance if seat.level_variance > 0 else 0.0
    is_known = seat.count >= FEWEST
    if is_known and along * along > CLIP * CLIP * seat.level_variance > 0:
        share = CLIP * math.sqrt(seat.level_variance) / abs(along)
        along, own = share * along, share * own
    off = own - fitted * along
    if seat.count > SEASONED and off * off > 4 * CLIP * CLIP * seat.noise > 0:
        seat.refused += 1
        if seat.refused > min(seat.count, PATIENCE):
            _clear(seat)
        return
    seat.refused = max(seat.refused - 1, 0.0)
    if is_known and off * off > CLIP * CLIP * seat.noise > 0:
        off = math.copysign(CLIP * math.sqrt(seat.noise), off)
        own = fitted * along + off
    # Later rows weigh more, since the first ones met a level that was not settled.
    gain = 2 / (min(seat.count, 2 * MEMORY) + 2)
    seat.mean, seat.center = seat.mean + gain * own, seat.center + gain * along
    seat.variance = (1 - gain) * (seat.variance + gain * own * own)
    seat.level_variance = (1 - gain) * (seat.level_variance + gain * along * along)
    seat.covariance = (1 - gain) * (seat.covariance + gain * own * along)
    seat.noise += gain * (off * off - seat.noise) if seat.count else 0.0
    seat.count += 1
    _set_slope(seat)


@part(inline=True)
def _find(seats: np.ndarray, code: float) -> int:
    for place in range(SEATS):
        if seats[place].code == code:
            return place
    return -1


@part
def _next_seat(seats: np.ndarray) -> tuple[int, float]:
    """The seat to give next, and the code that a key must be under to get it.

    Until a key has reported twice, one with a lower code takes its place. So the panel is a fair
    sample, and not the keys that happen to report first.
    """
    found, highest = -1, 0.0
    for place in range(SEATS):
        seat = seats[place]
        if seat.code == 0:
            return place, math.inf
        if seat.gap == 0 and seat.code > highest:
            found, highest = place, seat.code
    return found, highest


@part(inline=True)
def _lapses(seat: Record) -> float:
    """The count of the group's rows at which it is free, unless its key reports."""
    return seat.row + (ABSENT * seat.round or 4 * max(seat.row, 1000.0))


@part
def _free_absent(seats: np.ndarray, rows: float) -> float:
    """Returns when the next seat lapses."""
    due = math.inf
    for seat in seats:
        if _lapses(seat) <= rows:
            seat.code = 0
        elif seat.code:
            due = min(due, _lapses(seat))
    return due


@part(inline=True)
def _note(group: Record, seat: Record, time: float, value: float) -> None:
    if seat.time == time:  # Whichever of the two came first.
        seat.value = max(seat.value, value)
        return
    if math.isfinite(seat.time):
        gap = time - seat.time
        seat.gap += (min(gap, STALE * seat.gap) - seat.gap) / 8 if seat.gap else gap
        seat.round = max(group.rows - seat.row, seat.round * 7 / 8)
    seat.time, seat.value, seat.row = time, value, group.rows


@part
def _seat_newcomers(
    group: Record, seats: np.ndarray, codes: np.ndarray, values: np.ndarray, time: float
) -> bool:
    """Whether any of these rows got a seat."""
    (vacant, under), seated = _next_seat(seats), False
    for row in range(len(codes)):
        if codes[row] <= under and abs(values[row]) <= LARGEST:
            if _find(seats, codes[row]) < 0:
                seat, seated = seats[vacant], True
                seat.code, seat.time, seat.gap, seat.round = codes[row], math.nan, 0.0, 0.0
                _clear(seat)
                vacant, under = _next_seat(seats)
            _note(group, seats[_find(seats, codes[row])], time, values[row])
    return seated


@part
def _vote(group: Record, seats: np.ndarray, time: float) -> float:
    """For the seats that reported at this time. Returns when the first of them lapses."""
    gap, due = 0.0, math.inf
    for seat in seats:
        if seat.code and seat.time == time:
            seat.vote = seat.center + (seat.value - seat.mean) / seat.slope
            seat.age = seat.count
            if not (seat.count or math.isnan(group.level)):
                seat.vote = group.level
            gap, due = max(gap, seat.gap), min(due, _lapses(seat))
    group.gap = gap or group.gap
    return due


@part(inline=True)
def _insert(ordered: np.ndarray, count: int, value: float) -> None:
    while count and ordered[count - 1] > value:
        ordered[count], count = ordered[count - 1], count - 1
    ordered[count] = value


@part
def _poll(
    group: Record, seats: np.ndarray, time: float, votes: np.ndarray, voted: np.ndarray
) -> tuple[int, float]:
    """Sort the `votes` that count, and mark who `voted`. Returns their count, and until when."""
    until, oldest, count = math.inf, 0.0, 0
    for place in range(SEATS):
        seat = seats[place]
        ends = seat.time + STALE * (seat.gap or group.gap or math.inf)
        voted[place] = seat.code > 0 and time <= ends
        if voted[place]:
            until, oldest = min(until, ends), max(oldest, seat.age)
    for place in range(SEATS):
        voted[place] &= seats[place].age >= min(SEASONED, oldest // 2)
        if voted[place]:
            _insert(votes, count, seats[place].time)
            count += 1
    since, count = votes[max(0, count - max(FEWEST, count // 2))], 0
    for place in range(SEATS):
        voted[place] &= seats[place].time >= since
        if voted[place]:
            _insert(votes, count, seats[place].vote)
            count += 1
    return count, until


@part(inline=True)
def _median(votes: np.ndarray, count: int) -> float:
    return (votes[(count - 1) // 2] + votes[count // 2]) / 2 if count else math.nan


@part
def _drop_dissent(seats: np.ndarray, votes: np.ndarray, voted: np.ndarray, heard: int) -> int:
    """Even a median leans towards a faulty key. So far votes go, while a majority is left."""
    count = heard
    while 2 * (count - 1) > heard:
        middle, worst, furthest = _median(votes, count), -1, 0.0
        for place in range(SEATS):
            seat, off = seats[place], abs(seats[place].vote - middle)
            is_far = seat.count > SEASONED and (off * seat.slope) ** 2 > CLIP * CLIP * seat.noise
            if voted[place] and is_far and off > furthest:
                worst, furthest = place, off
        if worst < 0:
            break
        voted[worst], count = False, count - 1
        for index in range(count):
            if votes[index] >= seats[worst].vote:
                votes[index] = votes[index + 1]
    return count


@part(inline=True)
def _without(votes: np.ndarray, count: int, own: float) -> float:
    """The median of the other votes."""
    if count < 2:
        return math.nan
    first, second = (count - 2) // 2, (count - 1) // 2
    return (votes[first + (own <= votes[first])] + votes[second + (own <= votes[second])]) / 2


@part(inline=True)
def _beyond(seats: np.ndarray, level: float, heard: int) -> float:
    """The way that the level is far out for most seats. Among two, one key's fault would do it."""
    far = 0.0
    for seat in seats:
        along = level - seat.center
        if seat.code and seat.count > SEASONED and along * along > FAR**2 * seat.level_variance:
            far += math.copysign(1.0, along)
    return math.copysign(1.0, far) if 2 * abs(far) > heard > 2 else 0.0


@kernel
def observe(
    groups: np.ndarray,
    seats: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    others: np.ndarray,
    past: np.ndarray,
) -> int:
    """Take rows in time order, and write the level of each one's `others`, and `beyond`.

    Rows of the same time are taken together, so their order does not matter. Each time that a seat
    reports adds a line to `past`: from when, until when, and the same two. Returns their count.
    """
    group, votes, voted = groups[0], np.zeros(SEATS), np.zeros(SEATS, np.bool_)
    places, start, heard, count, lines = np.empty(len(times), np.int64), 0, 0, 0, 0
    until, due, under = -math.inf, 0.0, 0.0  # These only spare a row the look at every seat.
    while start < len(times):
        time, stop, changed, may_seat = times[start], start, False, False
        if group.rows >= due:
            due, until, under = _free_absent(seats, group.rows), -math.inf, _next_seat(seats)[1]
        while stop < len(times) and times[stop] == time:
            places[stop] = _find(seats, codes[stop])
            may_seat |= places[stop] < 0 and codes[stop] <= under
            if places[stop] >= 0 and abs(values[stop]) <= LARGEST:
                _note(group, seats[places[stop]], time, values[stop])
                changed = True
            stop += 1
        if may_seat:
            changed |= _seat_newcomers(group, seats, codes[start:stop], values[start:stop], time)
            under = _next_seat(seats)[1]
        if changed:
            due = min(due, _vote(group, seats, time))
        if changed or time > until:
            heard, until = _poll(group, seats, time, votes, voted)
            count = _drop_dissent(seats, votes, voted, heard)
        if changed:
            group.level = _median(votes, count)
            group.beyond = _beyond(seats, group.level, heard)
        for row in range(start, stop):
            place = _find(seats, codes[row]) if may_seat else places[row]
            others[row, 0], others[row, 1] = _median(votes, count), group.beyond * (heard > 2)
            if place >= 0 and voted[place]:
                others[row, 0] = _without(votes, count, seats[place].vote)
        if changed:
            for seat in seats:
                if seat.code and seat.time == time and (count > 1 or seat.count < SEASONED):
                    _learn(seat, group.level)
            past[lines, 0], past[lines, 1] = time, until
            past[lines, 2], past[lines, 3] = group.level, group.beyond
            lines += 1
        group.rows, start = group.rows + stop - start, stop
    return lines
