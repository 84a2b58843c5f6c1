"""Which of a row's cells are at fault. Nothing here changes the state."""

import math

from river_ext._numba import part
from river_ext.channels import regression, tuning
from river_ext.channels.state import ALONE, DEAD, EMPTY, JUDGE, NEW, REFUSED, STUCK, USED, State
from river_ext.filters.judging import SCREEN, Record


@part(inline=True)
def has_joined(channel: Record) -> bool:
    return channel.count >= tuning.FIRST_ROWS


@part(inline=True)
def is_judged(channel: Record) -> bool:
    return channel.age >= tuning.WARM_UP


@part(inline=True)
def patience(channel: Record) -> float:
    return min(tuning.PATIENCE, max(tuning.PATIENCE_SHARE * channel.age, tuning.FIRST_ROWS))


@part(inline=True)
def persistence(channel: Record) -> float:
    """How much of the recent residual is expected in the next: 0 for noise, near 1 for a drift."""
    return min(max(channel.carry / channel.wander, 0.0), 0.999) if channel.wander > 0 else 0.0


@part(inline=True)
def squared_spread(channel: Record) -> float:
    return max(channel.variance, channel.step**2) + regression.least_variance(channel)


@part(inline=True)
def is_constant(channel: Record) -> bool:
    return max(channel.variance, channel.step**2) <= regression.least_variance(channel)


@part(inline=True)
def is_absurd(channel: Record, value: float) -> bool:
    reach = tuning.ABSURD**2 * squared_spread(channel)
    if not is_judged(channel):
        reach = max(SCREEN**2 * squared_spread(channel), (tuning.PLAUSIBLE * channel.mean) ** 2)
    return (value - channel.mean) ** 2 > reach


@part(inline=True)
def _held(channel: Record, value: float) -> int:
    return channel.held + 1 if value == channel.last else 1


@part(inline=True)
def _is_frozen(channel: Record, value: float) -> bool:
    usual = max(tuning.FROZEN_ROWS, tuning.LONGER * channel.longest)
    return _held(channel, value) > usual and is_judged(channel) and _cannot_rest(channel, value)


@part
def _cannot_rest(channel: Record, value: float) -> bool:
    """Whether staying at this value would be a fault of the sensor, and no state of the machine."""
    if is_constant(channel) or (value == 0 and channel.rests):
        return False
    return channel.repeats < 0.5 or is_absurd(channel, value)


@part
def _refuse(channel: Record, cell: Record, value: float) -> None:
    cell.role = STUCK if cell.again else REFUSED
    if cell.again and _held(channel, value) < tuning.HELD_ROWS:
        cell.score = cell.blame = min(cell.score, tuning.KNOWN_SCORE)


@part(inline=True)
def _screen(channel: Record, cell: Record, value: float, sentinel: float, may_die: bool) -> None:
    """What can be told of a cell without the others."""
    cell.role, cell.shift, cell.power = USED, channel.shift, channel.power
    cell.level = cell.score = cell.blame = cell.size = 0.0
    # A logger has one sentinel for all its channels, and it need not be absurd in each.
    known = value == sentinel and value != 0
    known = known and (value - channel.mean) ** 2 > tuning.UNUSUAL**2 * squared_spread(channel)
    cell.again = known or (value == channel.refused and _cannot_rest(channel, value))
    if math.isnan(value) or (known and not has_joined(channel)):
        cell.role = EMPTY
    elif not has_joined(channel):
        cell.role = NEW
    elif may_die and cell.again and min(channel.streak, _held(channel, value)) >= patience(channel):
        cell.role = DEAD
    elif known or is_absurd(channel, value) or _is_frozen(channel, value):
        cell.size = math.inf
        cell.level = cell.score = tuning.HIGHEST_SCORE * is_judged(channel)
        cell.blame = math.inf  # Before any cell that is weighed.
        _refuse(channel, cell, value)


@part
def calibrate(channel: Record, least_rate: float) -> None:
    """Work out the limits for the next few rows."""
    # A step of a channel that the others do not explain, such as a switch, is never far.
    unexplained = channel.noise / channel.variance if channel.noise < channel.variance else 1.0
    floor = max(channel.step**2 * unexplained, tuning.RIDGE * channel.variance)
    floor += regression.least_variance(channel)
    limits = channel.limits
    limits.noise, limits.jitter = max(channel.noise, floor), max(channel.jitter, floor)
    # Few of a wandering channel's rows are independent, so its past says little of its range.
    carried, few = persistence(channel), tuning.WANDER * max(1 / (channel.age + 1), least_rate)
    limits.persistence = carried
    limits.per_width = 1 / (math.sqrt(limits.noise) * (1 + few * (1 + carried) / (1 - carried)))
    limits.per_jump = 1 / (math.sqrt(limits.jitter) * (1 + few))
    limits.size = max(channel.threshold, tuning.LEAST_THRESHOLD)
    slack, wander = limits.size / tuning.LEAST_THRESHOLD, math.sqrt(channel.wander / limits.noise)
    limits.shift = max(tuning.SHIFT * slack, limits.size * wander)
    limits.power = math.sqrt(limits.shift**2 + (tuning.POWER**2 - tuning.SHIFT**2) * slack**2)


@part(inline=True)
def _weigh(state: State, slot: int, alone: bool) -> None:
    """Score a cell in use."""
    channel, cell, diagonal = state.channels[slot], state.cells[slot], state.diagonal[slot]
    limits, cell.residual, cell.share = channel.limits, state.gradient[slot] / diagonal, 1.0
    z, jump = cell.residual * limits.per_width, 0.0
    if channel.away < tuning.JUMP_ROWS and not alone:
        jump = abs(cell.residual - limits.persistence * channel.recent) * limits.per_jump
    if state.work.left_out:
        unknown = max(1 / diagonal - 1 / state.precision[slot, slot], 0.0)  # They would explain it.
        cell.share = math.sqrt(limits.noise / (limits.noise + unknown))
        z, jump = z * cell.share, jump * math.sqrt(limits.jitter / (limits.jitter + unknown))
    cell.size = max(abs(z), jump) if channel.age >= tuning.FIRST_ROWS else 0.0
    if not is_judged(channel):
        return
    clipped = min(max(z, -2 * limits.power), 2 * limits.power)  # One wild cell must not linger.
    cell.shift = channel.shift + tuning.EVIDENCE_RATE * (clipped - channel.shift)
    cell.power = channel.power + tuning.EVIDENCE_RATE * (clipped**2 - channel.power)
    evidence = max(abs(cell.shift) / limits.shift, math.sqrt(cell.power) / limits.power)
    cell.level = max(0.0 if alone else evidence, abs(z) / limits.size)
    if evidence > 1 and not alone:
        cell.level = max(evidence, abs(z) / limits.shift)
        kept = min(tuning.LINGER / evidence, 1.0)
        cell.shift, cell.power = cell.shift * kept, cell.power * kept**2
    cell.score = cell.blame = max(cell.level, jump / limits.size)
    if cell.score > 1:  # A channel that the others hardly rely on cannot cause their residuals.
        cell.blame *= min(math.sqrt(limits.noise * diagonal) / cell.share, 1.0)


@part(inline=True)
def _weigh_all(state: State, mode: int) -> int:
    """Returns the slot of the cell in use that is most to blame, or -1 if all are sound."""
    cells, worst = state.cells, -1
    for slot in range(len(cells)):
        if cells[slot].role == USED:
            _weigh(state, slot, mode == ALONE)
            if cells[slot].score > 1 and (worst < 0 or cells[slot].blame > cells[worst].blame):
                worst = slot
    return worst


@part
def judge(state: State, mode: int) -> None:
    """Leave out the cells at fault, the worst first, until the rest are sound."""
    channels, cells, row = state.channels, state.cells, state.row
    live = False  # With no other channel to watch, a dead one is not set aside.
    for slot in range(len(row)):
        live |= not (math.isnan(row[slot]) or row[slot] == channels[slot].refused)
    for slot in range(len(row)):
        _screen(
            channels[slot], cells[slot], row[slot], state.machine.sentinel, mode != JUDGE and live
        )
        used = cells[slot].role == USED
        state.deviations[slot] = row[slot] - channels[slot].center if used else 0.0
    regression.begin(state)
    for slot in range(len(row)):
        if cells[slot].role != USED and has_joined(channels[slot]):
            regression.leave_out(state, slot)
    for tries in range(tuning.MOST_LEFT_OUT, -1, -1):
        worst = _weigh_all(state, mode)
        state.work.sound = worst < 0
        if worst < 0 or not tries:
            break
        _refuse(channels[worst], cells[worst], row[worst])
        regression.leave_out(state, worst)
    regression.fill_in(state)
    for slot in range(len(row)):
        channel, cell = channels[slot], cells[slot]
        cell.fit = channel.center + state.deviations[slot] if has_joined(channel) else math.nan
        if cell.role == USED:
            cell.fit -= cell.residual
            if cell.score > 1:
                _refuse(channel, cell, row[slot])


@part
def expected(channel: Record, cell: Record) -> float:
    """The regression's value, and what carries over of the recent residual unless that is amiss."""
    if cell.role >= REFUSED and cell.level > 1:
        return cell.fit
    return cell.fit + channel.recent * channel.limits.persistence ** (channel.away + 1)
