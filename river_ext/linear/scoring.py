"""Measure a row against a fit, into `state.score`. Nothing here changes a fit or the history."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import (
    LARGEST,
    LEAST_THRESHOLD,
    MISFIT,
    REPEAT_MEMORY,
    TINY,
    WARM_UP,
    Record,
)
from river_ext.linear import columns, profile, solvers, tuning
from river_ext.linear.state import FIRST_MOVE, MISSING, NOISE, SUSPECT, TARGET, USED, Fit, State

IMPUTED, READINGS, AS_GIVEN = range(3)  # What the row's lags are filled with.


@part(inline=True)
def _recurs(state: State, column: Record, value: float) -> bool:
    """A far value that comes back between sound rows may be a setting, such as a long route."""
    return value == column.last_far and state.history.streak == 0 and not state.settings.binary


@part
def _read_unusual(state: State, fit: Fit, entry: Record, trusting: bool) -> None:
    """Decide on the use of a value that is missing, or outside its column's range."""
    score = state.score
    column, is_lag = fit.columns[entry.slot], entry.slot <= state.lags.shape[1]
    if not abs(entry.value) <= LARGEST:
        score.valid &= math.isnan(entry.value)
        entry.use, entry.deviation = MISSING, 0.0
        return
    distance = columns.remoteness(column, entry.value)
    believable = math.inf if _recurs(state, column, entry.value) else tuning.ABSURD
    # No target bears out a far lag, since the rows of a fault explain one another.
    if distance > (believable if trusting and not is_lag else fit.summary.far_threshold):
        if distance <= tuning.ABSURD and entry.value != column.last_far:
            score.prediction += column.weight * entry.deviation
        entry.use, entry.deviation = MISSING if is_lag else SUSPECT, 0.0
    elif column.low == column.high and abs(entry.value - column.low) > TINY:
        entry.use = FIRST_MOVE
    if distance > score.remoteness and not is_lag and (entry.use == SUSPECT or not trusting):
        score.remoteness, score.furthest = distance, TARGET
        while state.entries[score.furthest].slot != entry.slot:
            score.furthest += 1


@part(inline=True)
def _flattening(variance: float) -> float:
    """Log-odds that are this uncertain give the probability of so many times smaller ones."""
    return math.sqrt(1 + math.pi * variance / 8)


@part(inline=True)
def floor(state: State, fit: Fit) -> float:
    """Zero, for a target that has never been below it."""
    target = fit.columns[TARGET]
    return 0.0 if target.low >= 0 and target.count and not state.settings.binary else -math.inf


@part(inline=True)
def predict(state: State, fit: Fit, lags: int, trusting: bool) -> None:
    """Add up the line and the profiles. Far features are left out unless `trusting`."""
    score, row = state.score, state.entries[: state.row.length]
    for index in range(0 if lags == AS_GIVEN else state.lags.shape[1]):
        lag, entry = state.lags[state.row.lags, index], row[1 + index]
        standing_in = lags == IMPUTED or math.isnan(lag.reading)
        entry.slot, entry.value = 1 + index, lag.imputed if standing_in else lag.reading
    score.prediction, score.remoteness, score.furthest, score.valid = 0.0, 0.0, TARGET, True
    margin, inflation, usual = fit.columns[TARGET].weight, 0.0, len(row) == state.settings.width
    for entry in row[1:]:
        column = fit.columns[entry.slot]
        entry.use, entry.deviation = USED, entry.value - column.center
        if not column.low <= entry.value <= column.high:
            _read_unusual(state, fit, entry, trusting)
            usual = False
        margin += column.weight * entry.deviation
        inflation += column.inflation * entry.deviation * entry.deviation
    index, score.knot_inflation = 0, 0.0
    for place in range(NOISE + 1, len(fit.shapes)):
        bend, at = state.profiles[place], state.row.clock
        if bend.period == 0:
            while index + 1 < len(row) and row[index].slot < bend.slot:
                index += 1
            entry = row[index]
            known = entry.slot == bend.slot and entry.use < MISSING
            at = entry.value if known and not fit.columns[bend.slot].sparse else math.nan
        profile.locate(bend, fit.shapes[place].count, fit.knots, at)
        if bend.left >= 0:
            margin += bend.value if profile.in_use(fit.shapes[place]) else 0.0
            score.knot_inflation += profile.inflation(bend, fit.knots)
    score.margin, score.inflation, score.usual = margin, inflation, usual
    score.extrapolated = score.prediction
    score.prediction += margin
    if state.settings.binary and fit.summary.rows < tuning.UNSURE * state.settings.width:
        score.prediction /= _flattening(solvers.leverage(state, fit))
    elif fit.summary.rows < WARM_UP and not state.settings.binary:
        score.prediction = columns.bounded(fit.columns[TARGET], score.prediction)
    score.prediction = max(score.prediction, floor(state, fit))


@part(inline=True)
def is_sampled(fit: Fit) -> bool:
    """One row in SAMPLING, in no rhythm. What changes slowly is kept up from these, for speed."""
    return (fit.summary.rows % 2**24 * 2654435761 >> 16) % tuning.SAMPLING == 0


@part(inline=True)
def shapes_noise(fit: Fit) -> bool:
    young = fit.summary.rows < REPEAT_MEMORY
    return young or profile.in_use(fit.shapes[NOISE]) or is_sampled(fit)


@part
def first_move_variance(state: State, fit: Fit) -> float:
    """How far a feature may move the prediction when it first moves, over the noise's variance."""
    if state.settings.binary:
        return tuning.LOGIT_VARIANCE
    effect = tuning.FIRST_EFFECT * columns.spread(fit.columns[TARGET]) / state.score.noise
    return min(max(effect * effect, 1 / tuning.RIDGE), 1e8)


@part
def _widen(state: State, fit: Fit) -> None:
    """Allow for the features that the row lacks, and for those that move for the first time."""
    score, row, index = state.score, state.entries[: state.row.length], 0
    newton, first_move = len(fit.covariance) > 0, state.row.novel
    # Only Newton, whose rows cost more than this anyway, looks for features that are absent.
    for position in range(1, state.settings.width if newton else len(row)):
        slot = position if newton else row[position].slot
        while index + 1 < len(row) and row[index].slot < slot:
            index += 1
        column, use = fit.columns[slot], row[index].use if row[index].slot == slot else MISSING
        first_move |= use == FIRST_MOVE
        if use >= MISSING and not column.sparse:
            score.hidden += (column.weight * math.sqrt(column.variance)) ** 2
    if first_move and newton:
        score.inflation += first_move_variance(state, fit)


@part
def sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(min(-margin, 700.0)))


@part(inline=True)
def measure(state: State, fit: Fit, lags: int, trusting: bool) -> None:
    """Predict, and find the residual's width and size."""
    score, target, noise = state.score, state.entries[TARGET].value, state.profiles[NOISE]
    predict(state, fit, lags, trusting)
    score.leverage, score.noise, score.hidden = solvers.leverage(state, fit), 1.0, 0.0
    if not state.settings.binary:
        shape = fit.shapes[NOISE]
        if shapes_noise(fit):
            profile.locate(noise, shape.count, fit.knots, score.margin)
        local = fit.summary.noise * (math.exp(noise.value) if profile.in_use(shape) else 1.0)
        score.noise = max(local, judging.least_scale(state.history, fit.columns[TARGET]))
    if state.row.novel or not score.usual:
        _widen(state, fit)
    if state.settings.binary:
        score.noise = _flattening(score.leverage + score.inflation)
        chance = sigmoid(score.margin / score.noise)
        score.residual, score.width = target - chance, math.sqrt(max(chance * (1 - chance), 1e-9))
    else:
        error = 0.0  # Imputed lags' errors come from one another, so they add up like this.
        for index in range(state.lags.shape[1]):
            lag = state.lags[state.row.lags, index]
            if lags == IMPUTED or math.isnan(lag.reading):
                error += fit.columns[1 + index].weight * lag.error
        score.hidden += error * error
        inflation = 1 + score.leverage + score.inflation + score.knot_inflation
        score.residual = target - score.margin
        score.width = math.sqrt(score.noise**2 * inflation + score.hidden)
    score.size = min(abs(score.residual) / score.width, 1e50)


@part(inline=True)
def is_evidence(state: State, fit: Fit) -> bool:
    """A target that repeats itself says nothing new, unless it is plausible and mostly does."""
    if not state.row.repeated:
        return True
    value = state.entries[TARGET].value
    return state.history.repeats > 0.5 and not columns.is_absurd(fit.columns[TARGET], value)


@part
def _has_imputed(state: State) -> bool:
    found = False
    for lag in state.lags[state.row.lags]:
        found |= abs(lag.reading - lag.imputed) > 0
    return found


@part
def _try_trusting(state: State, fit: Fit, lags: int) -> None:
    """Use the suspect values after all, if only they explain the target."""
    score = state.score
    prediction, residual, limit = score.prediction, score.residual, score.limit
    for trusting in (True, False):
        measure(state, fit, READINGS if trusting else lags, trusting)
        score.prediction, score.trusting = prediction, trusting
        explained = score.size < limit and 2 * abs(score.residual) < abs(residual)
        if state.settings.binary or explained:
            return


@part
def _judge_without_lags(state: State, fit: Fit) -> None:
    """Its own lags would explain any held value, so it must also be a usual one."""
    score, target, value = state.score, fit.columns[TARGET], state.entries[TARGET].value
    if value == state.history.last and target.variance > TINY:
        size = abs(value - target.mean) / math.sqrt(target.variance)
        score.size = max(score.size, score.limit * size / MISFIT * (size > MISFIT))


@part(inline=True)
def judge(state: State, fit: Fit, lags: int) -> None:
    """Score the row: a suspect value is left out, unless only it explains the target."""
    score, summary = state.score, fit.summary
    measure(state, fit, lags, False)
    score.limit, score.trusting = summary.threshold, False
    score.half_width = score.width * summary.quantile if summary.rows else math.inf
    score.half_width += abs(score.extrapolated)  # Whether a far value is real is not known yet.
    far = summary.far_threshold < score.remoteness
    if score.remoteness > tuning.ABSURD:
        furthest = state.entries[score.furthest]
        far = _recurs(state, fit.columns[furthest.slot], furthest.value)
    if state.settings.binary:
        score.limit = math.inf  # A rare label is no outlier, and it takes many to bear a value out.
        far_evidence = fit.columns[state.entries[score.furthest].slot].far_evidence
        unexplained = far and abs(far_evidence) > tuning.PROOF
    elif state.row.repeated:
        unexplained = False
        if not is_evidence(state, fit):  # A stuck value gets no benefit of the doubt.
            limit = MISFIT if summary.run > 0 else score.limit
            score.limit = limit / math.sqrt(1 + score.knot_inflation)
            if state.lags.shape[1] and state.history.held >= tuning.HELD_ROWS:
                _judge_without_lags(state, fit)
    else:
        unexplained = score.size > score.limit and (far or _has_imputed(state))
    if unexplained:
        _try_trusting(state, fit, lags)


@part(inline=True)
def is_astray(state: State, fit: Fit) -> bool:
    """A suspect feature counts against a fit. A held one may be dead, until it has long lasted."""
    furthest = state.entries[state.score.furthest]
    if furthest.use != SUSPECT:
        return False
    column, lasting = fit.columns[furthest.slot], state.history.streak > REPEAT_MEMORY
    held = furthest.value == column.last_far
    return not held or (lasting and not columns.is_absurd(column, furthest.value))


@part
def loss(state: State, fit: Fit) -> float:
    """The scored row's negative log-likelihood, with Student's tails of four degrees."""
    score, penalty = state.score, is_astray(state, fit) * LEAST_THRESHOLD
    if state.settings.binary:
        return penalty - math.log(max(1 - abs(score.residual), TINY))
    return math.log(score.width) + 2.5 * math.log1p(max(score.size, penalty) ** 2 / 4)
