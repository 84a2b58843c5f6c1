"""Allocate a model's state, and grow it as features, knots and rivals come."""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from river_ext._arrays import Layout
from river_ext._numba import LANES
from river_ext.filters.heaps import new_heaps
from river_ext.filters.judging import WARM_UP
from river_ext.linear import tuning
from river_ext.linear.options import Options
from river_ext.linear.state import NEWTON, PROFILE, TARGET, Fit, State
from river_ext.linear.times import DAY, WEEK


class _Room(NamedTuple):
    """All that the arrays' shapes depend on."""

    slots: int = 0
    side: int = 0  # of the covariance
    row_length: int = 0
    fits: int = 0
    knots: bool = False
    lags: int = 0
    budget: tuple[int, int] = (0, 0)
    periods: tuple[float, ...] = ()
    curves: tuple[int, ...] = ()


class Memory:
    """A `State` and the fits that it points to. Making room replaces their arrays."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.state = _blank(options.lags)  # Shared, until room is first made.
        self._fits: list[Fit] = []
        self._room = _Room()

    @property
    def history(self) -> np.ndarray:
        return self.state.history

    @property
    def row_length(self) -> int:
        return self._room.row_length

    @property
    def fits(self) -> list[Fit]:
        """The fit in charge, and then any rivals. Kernels swap their addresses."""
        if len(self._fits) <= 1:
            return self._fits
        by_address = {fit.address: fit for fit in self._fits}
        return [by_address[address] for address in self.state.fits.tolist()]

    def copy(self) -> Self:
        other = type(self)(self.options)
        other.state, other._room = self.state.copy(), self._room
        other._point_to([fit.copy() for fit in self.fits])
        return other

    def make_room(
        self, width: int, curves: list[int], row_length: int, *, knots: bool, rivals: bool
    ) -> None:
        """For so many slots, curves on these, rows so long, and any knots and rivals."""
        options, old = self.options, self._room
        solver, budget = options.solver_for(width), options.budget
        room = _Room(
            # The spare column stays empty. Doubling keeps the cost of a new feature constant.
            old.slots if width < old.slots else max(2 * old.slots, width + 1, 8),
            -(-width // LANES) * LANES if solver == NEWTON else 0,
            max(old.row_length, row_length),
            max(old.fits, 3 if rivals else 1),
            old.knots or knots or rivals,
            options.lags,
            budget,
            options.periods,
            tuple(curves),
        )
        if room != old:
            state, fit, profiles = _layouts(room)
            fits = [each.resized(fit) for each in self.fits]
            self.state, self._room = self.state.resized(state), room
            self._point_to(fits + [Fit(fit) for _ in range(room.fits - len(fits))])
            start = state.places["profiles"].offset
            self.state.block[start : start + len(profiles)] = profiles
        confidence = options.confidence_level
        self.state.settings[0] = (
            *(options.half_life, confidence, _normal_quantile(confidence)),
            *(budget[1], width, solver, options.binary),
        )

    def _point_to(self, fits: list[Fit]) -> None:
        self._fits = fits
        for role, fit in enumerate(fits):
            self.state.fits[role] = fit.address


@functools.lru_cache(maxsize=64)
def _blank(lags: int) -> State:
    state = State(Layout(State, lags=(3, lags), entries=(1,)))
    state.history[["last", "refused", "refused_before"]] = math.nan
    state.lags[["reading", "imputed", "time"]] = math.nan
    state.entries["deviation"][TARGET] = 1.0
    return state


@functools.lru_cache(maxsize=64)
def _normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


@functools.lru_cache(maxsize=256)
def _layouts(room: _Room) -> tuple[Layout, Layout, bytes]:
    """That of the state, that of each fit, and the state's `profiles`."""
    profiles, heaps = _profiles(room.periods, room.curves), new_heaps(*room.budget).shape
    state = Layout(
        State,
        fits=(room.fits,),
        lags=(3, room.lags),
        headers=(WARM_UP,),
        cells=(WARM_UP, room.row_length),
        entries=(room.slots,),
        profiles=profiles.shape,
        gain=(max(room.slots, room.side),),
        sample=(WARM_UP,),
    )
    fit = Layout(
        Fit,
        columns=(room.slots,),
        covariance=(room.side, room.side),
        shapes=profiles.shape,
        knots=(room.knots * int(profiles["capacity"].sum()),),
        sizes=heaps,
        distances=heaps,
    )
    return state, fit, profiles.tobytes()


def _profiles(periods: tuple[float, ...], curves: tuple[int, ...]) -> np.ndarray:
    """The noise's, the seasons' and the curves'. No season is coarser or finer than auto's."""
    steps = np.clip(periods, DAY, WEEK) // tuning.SEASON_STEP
    profiles = np.zeros(1 + len(periods) + len(curves), PROFILE)
    profiles["capacity"] = [tuning.NOISE_KNOTS, *steps, *[tuning.CURVE_KNOTS] * len(curves)]
    profiles["start"] = profiles["capacity"].cumsum() - profiles["capacity"]
    profiles["period"][1 : 1 + len(periods)] = periods
    profiles["slot"][1 + len(periods) :] = curves
    return profiles
