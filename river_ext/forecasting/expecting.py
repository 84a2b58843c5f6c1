"""All that is expected of a row, before its value is looked at."""

from river_ext._numba import part
from river_ext.filters.judging import Record
from river_ext.forecasting import baseline, experts, jumps, past, scales, tuning
from river_ext.forecasting.state import DAY, SEASONS, State


@part
def expect(state: State, row: Record) -> float:
    """The prediction for the row's slot. Only the row is written."""
    track = state.track
    past.date(state, row)
    row.elapsed = max(row.time - track.time, 0.0) / state.history.interval
    for season in range(DAY, SEASONS):
        past.look_back(state, row, season)
    baseline.expect(state, row)
    scales.measure(state, row)
    experts.vote(state, row)
    if row.elapsed > 1.5 + tuning.COHERENT * (track.jump != 0):
        # The last value is stale, by as much as the width has grown.
        share = min((row.width**2 - row.scale**2) / row.baseline_width**2, 1.0)
        share = max(share, 0.0) * (1 - 1 / row.elapsed)
        row.vote += share * (row.baselines[row.leader] + track.displaced - row.vote)
    jumps.foresee(state, row)
    return row.vote + (track.jump if track.followed else row.foreseen)
