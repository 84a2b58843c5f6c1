"""The detector that users hold: it names the channels, and feeds rows to the kernel."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

from river import base

from river_ext import envelope, tables
from river_ext._options import number
from river_ext.channels.driver import Driver, check_width, involved, observe
from river_ext.channels.state import ALONE, JUDGE, LEARN, PEEK, VERSION, pack
from river_ext.filters.judging import FILTERED
from river_ext.linear.features import BadRowError
from river_ext.protocol import Rows
from river_ext.verdict import REASONS, STATUSES, ChannelVerdict, Status, Verdicts


class RobustChannels(envelope.Stored, base.AnomalyDetector):
    """Predict each of a machine's channels from the others, and name those that do not fit.

    A row is a dict of numbers, for up to 1,000 channels in all. A channel may be absent, None or
    NaN in any row. A cell at fault is left out, and the rest of its row is learned. Evidence is
    summed over some ten rows, so their order matters.

    Args:
        half_life: The number of rows after which a row counts half. At least 100, or infinite.

    Example:
        >>> import numpy as np
        >>> detector = RobustChannels()
        >>> for speed, a, b, c in np.random.default_rng(0).normal(size=(500, 4)).tolist():
        ...     row = {"rpm": 900 + 50 * speed + a, "flow": 40 + 4 * speed + b / 9}
        ...     detector.learn_one(row | {"amps": 12 + speed + c / 40})
        >>> verdict = detector.observe_one({"rpm": 950, "flow": 40, "amps": 13})
        >>> print(verdict.status, verdict.feature, round(verdict.prediction))
        filtered flow 44
        >>> round(detector.expected_one({"rpm": 850, "amps": 11})["flow"])
        36
    """

    def __init__(self, half_life: float = 5000.0) -> None:
        self._driver = Driver()
        self.half_life = half_life

    @property
    def half_life(self) -> float:
        return self._half_life

    @half_life.setter
    def half_life(self, rows: float) -> None:
        self._half_life = number("half_life", rows, 100, math.inf)
        self._driver.rate = 1 - 0.5 ** (1 / self._half_life)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"half_life"}

    @property
    def channels(self) -> list[Hashable]:
        """Those that have had a value."""
        return list(self._driver.names)

    @property
    def widths(self) -> dict[Hashable, float]:
        """The usual size of each channel's residual, in its own units."""
        noise = self._driver.state.channels["noise"].tolist()
        return dict(zip(self._driver.names, map(math.sqrt, noise), strict=True))

    @property
    def n_seen(self) -> int:
        """How many valid rows with a value it was shown, filtered ones included."""
        return self._driver.state.machine["seen"].item()

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn the sound cells of a row.

        Raises:
            TypeError: A value is infinite or no number. The detector is unchanged.
        """
        self._driver.run_one(x, LEARN)

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """The score that the row would get next. Above 1 is filtered. Raises as `learn_one`."""
        return self._driver.run_one(x, PEEK)

    def expected_one(self, x: Mapping[Any, Any]) -> dict[Hashable, float]:
        """What each channel should read, given the row's other sound cells. Changes nothing.

        It is NaN until a channel has had 16 values. Raises as `learn_one`.
        """
        self._driver.run_one(x, PEEK, True)
        return dict(zip(self._driver.names, self._driver.state.expected.tolist(), strict=True))

    def observe_one(self, x: Mapping[Any, Any], *, learn: bool = True) -> ChannelVerdict:
        """Judge a row, then learn it. A bad row raises nothing: its status is `invalid`.

        Unless `learn`, it only adds to the evidence, and a sound row is `passed`.
        """
        try:
            self._driver.run_one(x, LEARN if learn else JUDGE)
        except BadRowError as error:
            return ChannelVerdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)
        status, reason, score, *cells = self._driver.state.verdict.item()
        named = involved(self._driver.names, *cells)
        channel, _, expected = named[0] if named else (None, None, math.nan)
        verdict = ChannelVerdict(expected, STATUSES[status], score, REASONS[reason], channel)
        if status == FILTERED:
            verdict.channels = named
        return verdict

    def observe_many(self, X: Any, *, learn: bool = True, with_expected: bool = False) -> Verdicts:
        """Exactly what `observe_one` would do for each row in turn, in compiled code.

        Args:
            X: A 2-D array, whose channels are named 0, 1, ...; a pandas, polars or Arrow table;
                a dict of columns; or a list of rows.
            with_expected: Give the verdicts `expected`, which has a column for each of X's.
        """
        table = tables.read_table(X)
        return self._observe_table(table, len(table) * learn, with_expected)

    def _observe_table(self, table: tables.Table, learned: int, expected: bool = False) -> Verdicts:
        """Learn so many first rows, and judge the rest."""
        check_width(len(table.columns))
        runs = (self._driver, learned, LEARN), (self._driver, len(table), JUDGE)
        return observe(runs, table, expected)

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """For `LearnPerKey`: show each model the next rows, up to its stop."""
        mode = ALONE if rows.late else LEARN if learn else JUDGE
        runs = [(model._driver, stop, mode) for model, stop in zip(models, stops, strict=True)]
        return observe(runs, rows.table(), rows.with_expected)

    @staticmethod
    def check_features(names: Sequence[Hashable]) -> None:
        """Raises ValueError if these are too many channels."""
        check_width(len(names))

    def take_options(self, template: Self) -> list[str]:
        """Take its `half_life`. Returns the names of options that cannot change: there are none."""
        self.half_life = template.half_life
        return []

    def _parts(self) -> envelope.Opened:
        description = {
            "model": "RobustChannels",
            "options": {"half_life": self.half_life if math.isfinite(self.half_life) else None},
            "channels": list(map(envelope.to_json, self.channels)),
        }
        return VERSION, description, pack(self._driver.state)

    @classmethod
    def _restored(cls, version: int, description: Mapping[str, Any], state: bytes) -> Self:
        model = cls(description["options"]["half_life"] or math.inf)
        names = map(envelope.from_json, description["channels"])
        model._driver.__setstate__((version, model._driver.rate, tuple(names), state))
        return model
