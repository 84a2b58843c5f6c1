"""Moves that are too large for the vote: those that a season foresees, and those that last.

The track goes to a value that jumped only once the next row bears it out, so a glitch reaches no
expert. The prediction goes there at once if the series' jumps of that size mostly last.
"""

import math

from river_ext._numba import part
from river_ext.filters.judging import LEAST_THRESHOLD, Record
from river_ext.forecasting import experts, tuning
from river_ext.forecasting.state import CURRENT, DAY, LEVEL, SEASONS, State


@part(inline=True)
def foresee(state: State, row: Record) -> None:
    """Keep each season's jump less what the vote has of it, and expect that of a punctual one."""
    track, row.scheduled = state.track, False
    row.foreseen, row.punctual, least = 0.0, LEVEL, track.jump_losses[LEVEL] / 2
    for season in range(DAY, SEASONS):
        jump = row.jumps[season] - (row.vote - track.last)
        # A series that is where the jump would take it has nothing to jump from.
        room = row.baselines[season] - row.vote
        if not (
            abs(row.jumps[season]) > row.limit and jump * room > 0 and 2 * abs(room) > abs(jump)
        ):
            jump = 0.0
        row.jumps[season] = jump
        row.scheduled |= jump != 0
        if track.jump_losses[season] < least and not math.isnan(row.steps[season]):
            row.foreseen, row.punctual, least = jump, season, track.jump_losses[season]
    # A short job hardly shows in the seasons' losses, but while it runs its own season leads.
    job = abs(row.baselines[row.punctual] - row.baselines[row.leader])
    if row.punctual != LEVEL and job > LEAST_THRESHOLD * row.baseline_width:
        row.leader, row.baseline_width = (
            row.punctual,
            max(row.baseline_width, track.jump_error * job),
        )


@part
def nearest_level(state: State, row: Record, residual: float) -> float:
    """The jump that best explains a residual, of those that the series has reason to make."""
    track, best = state.track, row.foreseen
    if track.jump == 0 and best == 0 and abs(residual) <= row.limit:
        return 0.0
    if track.jump != 0 and abs(residual) < abs(residual - best):
        best = 0.0
    for jump in (track.jump, -track.displaced):
        if jump != 0 and abs(residual - jump) < abs(residual - best):
            best = jump
    for season in range(DAY, SEASONS):
        jump = row.jumps[season]
        if jump != 0 and abs(residual - jump) < abs(residual - best):
            best = jump
    return best


@part
def note_schedule(state: State, row: Record, residual: float) -> None:
    """Keep score of the seasons on a row for which one of them foresaw a jump."""
    track = state.track
    for season in range(SEASONS):
        jump = 0.0 if season == LEVEL else row.jumps[season]
        missed = abs(residual - jump) > max(row.limit, abs(jump) / 2)
        track.jump_losses[season] += (missed - track.jump_losses[season]) / (2 * tuning.JUMP_MEMORY)
    if row.foreseen != 0:
        error = min(abs(residual / row.foreseen - 1), 2 * track.jump_error + 0.02)
        track.jump_error += (error - track.jump_error) / tuning.JUMP_MEMORY


@part
def _count_records(track: Record, jump: float) -> None:
    """A jump near the largest, as the end of a fault is, leaves most of the count."""
    if jump > tuning.RECORD * track.largest_jump:
        track.records = min(track.records + 1, 2 * tuning.WORSENING)
    else:
        track.records = max(track.records - tuning.NO_RECORD, 0.0)
        track.records *= jump > (1 - tuning.ALIKE) * track.largest_jump


@part
def follow(state: State, row: Record, value: float) -> float:
    """Move the track for a row that jumps, or comes after one. Returns a jump that has lasted."""
    track, regime, pending = state.track, state.regimes[CURRENT], state.track.jump
    residual, level = value - row.vote, row.level
    wild = row.wild and abs(residual) > track.usual_jump
    credible = not row.repeated or regime.low <= value <= regime.high
    credible |= state.history.repeats > 0.5 and not wild
    lasts = pending != 0 and level == pending and credible
    if lasts and wild:
        track.witnesses = track.witnesses + 1 if abs(residual) < 2 * abs(pending) else 0
        lasts = track.witnesses >= tuning.COHERENT - 1
    else:
        track.witnesses = 0
    if pending != 0 and not (credible and wild and level == pending and not lasts):
        track.lasting += (lasts - track.lasting) / tuning.JUMP_MEMORY
    track.jump, track.followed, news = 0.0, False, 0.0
    if lasts:
        news = pending * (track.turbulence < row.limit)  # Those of one turbulent spell count once.
        if news != 0:
            _count_records(track, abs(news))
        track.turbulence, track.witnesses = max(track.turbulence, abs(pending)), 0
    elif level == pending:
        level = 0.0
    rest = residual - level
    known = level != 0 and not lasts and abs(rest) < max(row.jump, abs(level) / 2)
    news += level * (
        known and track.habit > 0 and row.foreseen == 0
    )  # Then even a return keeps it up.
    most = max(row.jump, tuning.TURBULENT * track.turbulence * (credible and not wild))
    if known or lasts:
        track.displaced = 0.0 if level == -track.displaced else track.displaced + level * lasts
        experts.move(track, value - track.last if known or abs(rest) <= row.jump else level)
    elif abs(residual) <= most:
        level, rest = 0.0, residual
    if known or abs(rest) <= most:
        track.displaced += rest * (not known and abs(rest) > row.jump)
        experts.learn(state, row, value - track.last, level == 0)
        track.steps[0] += rest * (lasts and abs(rest) > row.jump)
    else:
        track.jump = rest if lasts else residual
        usual = track.lasting > 0.5 and abs(track.jump) <= track.usual_jump
        track.followed = credible and not wild and usual
    return news
