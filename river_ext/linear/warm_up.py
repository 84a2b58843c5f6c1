"""Begin a fit: buffer its first rows, screen them by medians, and fit those that are left."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import LEAST_THRESHOLD, MISFIT, WARM_UP
from river_ext.linear import columns, learning, scoring, solvers, tuning
from river_ext.linear.state import NOISE, SUSPECT, TARGET, Fit, State


@part
def _describe(state: State, fit: Fit, slot: int) -> None:
    """Take a column's statistics from the trusted rows. Slots must be visited in order."""
    column, headers, count = fit.columns[slot], state.headers[: state.history.buffered], 0
    for index, header in enumerate(headers):
        cells = state.cells[index]
        header.cursor = 0 if slot == TARGET else header.cursor
        while header.cursor + 1 < header.length and cells[header.cursor].slot < slot:
            header.cursor += 1
        cell = cells[header.cursor]
        if cell.slot == slot and header.dropped == 0 and not math.isnan(cell.value):
            state.sample[count] = cell.value
            count += 1
    if count == 0:
        return
    middle, limit = judging.screen(state.sample, count)
    column.count, column.named, column.variance, column.inflation = 0, 0, 0.0, 0.0
    for index, header in enumerate(headers):
        cell = state.cells[index, header.cursor]
        if cell.slot != slot:
            continue
        if judging.fails_screen(cell.value, middle, limit):
            column.last_far = cell.value
            if slot == TARGET and header.dropped == 0:
                header.dropped = -1
        elif header.dropped == 0 and not math.isnan(cell.value):
            columns.absorb(column, cell.value, 0.0)
        if slot > state.lags.shape[1]:
            columns.note_named(column, len(headers) if column.named else 0)
    column.center = 0.0 if column.sparse else column.mean


@part
def _recall(state: State, fit: Fit, index: int) -> float:
    """Measure a buffered row, and return its weight."""
    header, weight = state.headers[index], 1.0
    state.row.length, state.row.clock = header.length, header.clock
    for position in range(header.length):
        entry, cell = state.entries[position], state.cells[index, position]
        entry.slot, entry.value = cell.slot, cell.value
    scoring.measure(state, fit, scoring.AS_GIVEN, False)
    for entry in state.entries[: header.length]:
        if entry.use >= SUSPECT:
            weight = 1e-3  # No weight is known yet to say what it hides.
    counted = min(header.weight, 2 * fit.summary.heaviest) / fit.summary.usual_weight
    return weight * (header.dropped == 0) * counted


@part
def clear(fit: Fit, parent: Fit, inherit: bool, width: int) -> None:
    """Forget the columns and profiles, or take the parent's."""
    for slot in range(width):
        column = fit.columns[slot]
        fit.columns[slot] = parent.columns[slot if inherit else len(parent.columns) - 1]
        column.gradients = 0.0
    for place, shape in enumerate(fit.shapes):
        fit.shapes[place] = parent.shapes[place]
        if place == NOISE or not inherit:
            shape.count, shape.skill = 0, 0.0
        shape.visited = shape.owed = shape.ahead = shape.swept = 0
        shape.was_left = shape.was_right = 0.0
    for index, knot in enumerate(fit.knots):
        fit.knots[index] = parent.knots[index]
        if not inherit:
            knot.value = knot.mass = knot.visits = knot.odds = 0.0


@part
def _fit(state: State, fit: Fit, parent: Fit, inherit: bool) -> float:
    """Learn the trusted rows from the prior. Returns their loss per row."""
    clear(fit, parent, inherit, state.settings.width)
    for slot in range(state.settings.width):
        _describe(state, fit, slot)
    solvers.reset(state, fit)
    if not state.settings.binary:
        fit.columns[TARGET].weight = fit.columns[TARGET].mean
    loss = 0.0
    for index in range(state.history.buffered):
        weight = _recall(state, fit, index)
        state.score.hidden, loss = 0.0, loss + scoring.loss(state, fit)
        residual, precision = learning.as_least_squares(state)
        solvers.step(state, fit, residual, weight * precision)
    return loss / state.history.buffered


@part
def _review(state: State, fit: Fit) -> tuple[int, float, float]:
    """Measure the noise. Returns the worst row, its size, and the degrees of freedom."""
    sample, count, worst, largest, freedom = state.sample, 0, 0, 0.0, 0.0
    for index in range(state.history.buffered):
        weight = _recall(state, fit, index)
        if weight > 0:
            own = max(1 - weight * state.score.leverage, 1e-6)  # Less the row's pull on the fit.
            sample[count] = abs(state.score.residual) / math.sqrt(own)
            if sample[count] > largest:
                worst, largest = index, sample[count]
            count, freedom = count + 1, freedom + own
    least = judging.least_scale(state.history, fit.columns[TARGET])
    rough, total = max(judging.median(sample, count) / judging.MEDIAN_SIZE, least), 0.0
    for size in sample[:count]:
        total += min(size, MISFIT * rough)
    freedom = max(freedom, 4.0 * (state.history.buffered == WARM_UP))
    wider = 1 + 2 / max(freedom, 1.0)  # As Student's t is, than the normal distribution.
    fit.summary.noise = max(total / count / judging.CLIPPED_SIZE * wider, least)
    fit.summary.quantile = state.settings.normal_quantile * wider if freedom > 1.5 else math.inf
    return worst, largest / rough, freedom


@part
def _solve(state: State, fit: Fit, parent: Fit, inherit: bool) -> float:
    """Fit the rows less their outliers. Returns the loss per row.

    Outliers can hide each other, so the last fit tries dropping up to half, worst first, and then
    takes back those that came after the last one to stand out. With a curve or a season to learn,
    so many rows off the line are no outliers.
    """
    headers, dropped, outliers = state.headers[: state.history.buffered], 0, 0
    for header in headers:
        header.dropped = 0
    searching, thorough = True, len(headers) == WARM_UP and len(fit.shapes) == 1
    while True:
        loss = _fit(state, fit, parent, inherit)
        if state.settings.binary:
            return loss
        worst, size, freedom = _review(state, fit)
        stands_out = size > LEAST_THRESHOLD
        can_drop = searching and freedom > tuning.FREEDOM and 2 * (dropped + 1) < len(headers)
        if can_drop and (stands_out or thorough):
            dropped = headers[worst].dropped = dropped + 1
            outliers = dropped if stands_out else outliers
            continue
        if outliers == dropped:
            return math.log(fit.summary.noise)
        for header in headers:
            header.dropped *= header.dropped <= outliers
        searching, dropped = False, outliers


@part
def add_row(state: State, fit: Fit, parent: Fit) -> None:
    """Buffer the row at hand. A first fit is solved at every row, and a challenger at its last."""
    history, summary, row = state.history, fit.summary, state.row
    header = state.headers[history.buffered]
    header.length, header.weight, header.clock = row.length, row.weight, row.clock
    for position, entry in enumerate(state.entries[: row.length]):
        cell = state.cells[history.buffered, position]
        cell.slot, cell.value = entry.slot, entry.value
    rows = history.buffered = summary.rows = history.buffered + 1
    challenging = history.trial > 0
    if challenging and rows < WARM_UP:
        return
    for index in range(rows):
        state.sample[index] = state.headers[index].weight
    usual = summary.usual_weight = judging.median(state.sample, rows)
    # As in the filter, one row alone cannot set what is heavy.
    summary.heaviest = min(state.sample[max(rows - 2, 0)], tuning.HEAVIEST * usual / 2)
    begin(fit, history.rows - rows)
    loss = _solve(state, fit, parent, False)
    if challenging and not _solve(state, fit, parent, True) < loss + tuning.INHERITANCE:
        _solve(state, fit, parent, False)
    history.buffered = rows % WARM_UP


@part
def begin(fit: Fit, born: int) -> None:
    summary = fit.summary
    summary.born, summary.rounds, summary.run, summary.noise = born, 0, 0, 1.0
    summary.threshold, summary.far_threshold = LEAST_THRESHOLD, 1.0
    summary.mature = False
    summary.shrunk_for, summary.misfits = 0, tuning.LEAST_MISFITS
    summary.bias = summary.age = summary.evidence = 0.0
    for heap in range(len(fit.sizes)):
        for node in range(fit.sizes.shape[1]):
            fit.sizes[heap, node] = fit.distances[heap, node] = 0.0
