"""What a judged row changes: the evidence against each channel, and the fit."""

import math

from river_ext._numba import part
from river_ext.channels import judging, regression, tuning
from river_ext.channels.state import EMPTY, NEW, REFUSED, STUCK, USED, State
from river_ext.filters.heaps import play_round
from river_ext.filters.judging import GROSS, MISFIT, SCREEN, WINDOW, Record, screen


@part(inline=True)
def remember(channel: Record, cell: Record, value: float) -> None:
    """The part that goes on when learning has stopped."""
    if cell.role == USED:
        rate = tuning.EVIDENCE_RATE if channel.away < tuning.JUMP_ROWS else 1.0
        channel.recent += rate * (cell.residual * cell.share - channel.recent)
        channel.away = channel.streak = channel.blamed = 0
    else:
        channel.away += 1
    if cell.role >= REFUSED:
        channel.refused, channel.streak = value, channel.streak + 1
    if cell.role >= USED:
        channel.shift, channel.power = cell.shift, cell.power
    else:  # Evidence grows stale.
        channel.shift *= 1 - tuning.EVIDENCE_RATE
        channel.power *= 1 - tuning.EVIDENCE_RATE
    if cell.role != EMPTY:
        channel.held, channel.last = channel.held + 1 if value == channel.last else 1, value


@part(inline=True)
def _note_move(channel: Record, value: float) -> None:
    """Of a sound value."""
    move = abs(value - channel.last)
    if channel.held and move > tuning.ROUNDING * abs(value):
        channel.step = min(channel.step, move) if channel.step else move
        channel.rests |= channel.last == 0 and channel.held >= tuning.HELD_ROWS
        if not (judging.has_joined(channel) and judging.is_absurd(channel, channel.last)):
            channel.longest = max(channel.longest, channel.held)
        tiny = move**2 < tuning.SLIVER**2 * channel.variance
        channel.sliver = channel.sliver + 1 if tiny else 0


@part
def _add_first(state: State, slot: int) -> None:
    channel = state.channels[slot]
    channel.first[channel.count] = state.row[slot]
    channel.count += 1
    if judging.has_joined(channel):
        middle, limit = screen(channel.first, tuning.FIRST_ROWS)
        channel.mean = channel.center = middle
        channel.noise = channel.jitter = channel.variance = (limit / SCREEN) ** 2
        judging.calibrate(channel, state.work.rate)
        state.precision[slot, slot] = 1 / judging.squared_spread(channel)
        for place in range(tuning.FIRST_ROWS):  # Zeros take no room once stored.
            channel.first[place] = 0.0


@part
def _restart(state: State, slot: int) -> None:
    """Forget a channel. The caller must refit."""
    channel = state.channels[slot]
    channel.count = channel.age = channel.sliver = channel.longest = 0
    channel.variance = channel.step = channel.recent = 0.0
    for other in range(len(state.channels)):
        state.covariance[slot, other] = state.covariance[other, slot] = 0.0


@part(inline=True)
def _weight(size: float) -> float:
    return (MISFIT / size) ** 2 if size > MISFIT else 1.0


@part(inline=True)
def _rate(rows: int, least_rate: float) -> float:
    return max(3 / (rows + 2), tuning.NOISE_SPEED * least_rate)


@part(inline=True)
def _next_square(old: float, new: float, rate: float, slow_rate: float) -> float:
    """A machine at rest shows little of its noise at work, so a lull counts at the slow rate."""
    return old + (slow_rate if new < tuning.LULL * old else rate) * (new - old)


@part(inline=True)
def _learn_residual(channel: Record, cell: Record, value: float, least_rate: float) -> None:
    channel.age += 1
    if value == 0 and channel.last == 0 and channel.step**2 < channel.variance:
        return  # A flow that is off, unlike a switch, shows nothing of its noise.
    rate, weight = _rate(channel.age, least_rate), _weight(cell.size)
    residual = cell.residual * cell.share
    recent = channel.recent if channel.away < tuning.JUMP_ROWS else residual
    jump = residual - judging.persistence(channel) * recent
    fast, slow = rate * cell.share**2, _rate(channel.count, least_rate) * cell.share**2
    channel.noise = _next_square(channel.noise, weight * residual**2, fast, slow)
    if channel.away < tuning.JUMP_ROWS:
        channel.jitter = _next_square(channel.jitter, weight * jump**2, fast, slow)
    if judging.is_judged(channel) and 0 < MISFIT**2 * channel.wander < recent**2:
        weight *= MISFIT**2 * channel.wander / recent**2  # Or a drift would raise its own limit.
    channel.wander += rate * (weight * recent**2 - channel.wander)
    channel.carry += rate * (weight * recent * residual - channel.carry)


@part(inline=True)
def _filter(channel: Record, cell: Record, round_: int, turning: bool) -> None:
    """Gross sizes and lasting trouble spend no budget, so neither can raise the threshold."""
    threshold = max(channel.threshold, tuning.LEAST_THRESHOLD)
    fair = cell.role == USED or not channel.streak
    fair &= cell.size < (math.inf if cell.level <= 1 else GROSS * threshold)
    size = cell.size if fair else 0.0
    # Most rounds cannot change a threshold that is at its least, and are not played.
    if turning or max(2 * size, threshold) > tuning.LEAST_THRESHOLD:
        wanted = play_round(channel.sizes, WINDOW, round_, size)
        channel.threshold = min(wanted, threshold * tuning.RISE)


@part(inline=True)
def _is_restless(channel: Record, cell: Record) -> bool:
    """Count a cell for or against a change, and say whether the change is now to be adopted."""
    if cell.role == USED:
        channel.unrest = max(channel.unrest - tuning.FORGIVEN, 0.0)
    elif cell.role == REFUSED and channel.streak:
        channel.unrest += 1
    return channel.unrest >= judging.patience(channel)


@part
def _adopt(state: State) -> None:
    """Take the row for a second state of the machine, and measure the widths it affects anew."""
    row, sound = state.row, state.work.sound
    for slot in range(len(row)):
        channel, cell, value = state.channels[slot], state.cells[slot], row[slot]
        state.deviations[slot] = 0.0
        if (cell.role == REFUSED and channel.streak) or (cell.role == USED and not sound):
            state.deviations[slot] = (value - (cell.fit if sound else channel.mean)) / 2
            # A channel that was never seen to move may have been unplugged.
            if judging.is_constant(channel) and channel.mean != 0 and value != channel.last:
                channel.sliver = tuning.WARM_UP
            channel.variance = max(channel.variance, (value - channel.mean) ** 2 / 4)
            channel.age = 0
            channel.unrest = cell.shift = cell.power = 0.0
    regression.add_square(state.covariance, 1.0, state.deviations)


@part(inline=True)
def _learn_row(state: State) -> None:
    """Learn the cells in use, with the others filled in."""
    row, least_rate = state.row, state.work.rate
    rate, period = max(2 / (state.machine.rows + 2), least_rate), regression.refit_rows(state)
    weight = 1.0
    for cell in state.cells:
        weight = min(weight, _weight(cell.size) if cell.role == USED else 1.0)
    step = rate * weight
    for slot in range(len(row)):
        channel, cell, value = state.channels[slot], state.cells[slot], row[slot]
        deviation = 0.0 if math.isnan(cell.fit) else cell.fit - channel.mean
        if cell.role == USED:
            _note_move(channel, value)
            _learn_residual(channel, cell, value, least_rate)
            channel.count += 1
            own_rate = max(2 / (channel.count + 1), least_rate)
            channel.variance += own_rate * ((value - channel.mean) ** 2 - channel.variance)
            channel.repeats += own_rate * ((value == channel.last) - channel.repeats)
            # A channel that came late or comes seldom has few rows, so each must move it further.
            late = 1 / (channel.count + tuning.CAUTION * period) / rate - 0.5
            deviation += cell.residual * (1 + tuning.CATCH_UP * max(late, 0.0))
        elif not math.isnan(cell.fit):
            state.covariance[slot, slot] += step * channel.noise  # Which a filled cell lacks.
        channel.mean += step * deviation
        state.deviations[slot] = deviation * math.sqrt(step * (1 - step))
    regression.add_square(state.covariance, 1 - step, state.deviations)
    state.machine.rows += 1


@part
def learn(state: State) -> None:
    """Learn what is sound in a judged row, or adopt the change that it ends a long run of."""
    machine, channels, used, changed = state.machine, state.channels, False, False
    row, zeros = state.row, 0
    for slot in range(len(row)):
        zeros += row[slot] == 0 and state.cells[slot].role == STUCK
    for slot in range(len(row)):
        channel, cell = channels[slot], state.cells[slot]
        channel.rests |= row[slot] == 0 and zeros > len(row) / 2  # The machine is switched off.
        if cell.role == STUCK and row[slot] != 0 and judging.is_absurd(channel, row[slot]):
            machine.sentinel = row[slot]
        _filter(channel, cell, machine.seen, machine.seen % (WINDOW // 2) == 0)
        used |= cell.role == USED
        changed |= _is_restless(channel, cell)
        if cell.role == NEW:
            _note_move(channel, row[slot])
            _add_first(state, slot)
    if changed:
        _adopt(state)
    elif used and state.work.sound:
        _learn_row(state)
    for slot in range(len(row)):
        if channels[slot].sliver >= tuning.WARM_UP:
            _restart(state, slot)
            changed = True
        if machine.seen % tuning.LIMIT_ROWS == 0:
            judging.calibrate(channels[slot], state.work.rate)
    due = min(max(machine.fitted // 4, tuning.FIRST_ROWS // 2), regression.refit_rows(state))
    if changed or machine.rows - machine.fitted >= due:
        regression.refit(state)
