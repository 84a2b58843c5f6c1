"""What `LearnPerKey` puts out. The columnar path uses the same names for its columns."""

from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp


class Prediction(NamedTuple):
    """A model's verdict on one row.

    Attributes:
        key: The row's key.
        event_time: The row's timestamp.
        target: The row's target, or None. If the job has none, the value of `feature`.
        prediction: Made before the row was learned: a number, the probability of `True`, or the
            label that a multi-class model chose.
        status: `"warming"`, `"learned"`, `"filtered"` or `"unlabelled"`, and after
            `learn_until`, `"passed"` in place of `"learned"`.
        score: The row's size over the filter's threshold. Above 1 is filtered.
        reason: Why the row was filtered, or that the model changed at this row.
        feature: The feature to blame. None if it is the target, or nothing is wrong.
        lower: With `with_interval`, the lower end of the interval that the model gave before it
            learned the row. Both ends are infinite for a key's first few rows.
        upper: Its upper end.
        carried: The fields that `carry` names, with None for one that the row lacks.
        expected: With `with_expected`, what each channel should have read.
    """

    key: Any
    event_time: Timestamp
    target: Any
    prediction: Any
    status: str
    score: float
    reason: str | None
    feature: str | None
    lower: float | None = None
    upper: float | None = None
    carried: dict[str, Any] | None = None
    expected: dict[str, float] | None = None


class Outlier(NamedTuple):
    """The `Prediction` of a filtered row, with the input row as `row`."""

    key: Any
    event_time: Timestamp
    target: Any
    prediction: Any
    status: str
    score: float
    reason: str | None
    feature: str | None
    row: Any


class Late(NamedTuple):
    """A row that came after its key had learned up to its time. It is judged, not learned."""

    key: Any
    event_time: Timestamp
    target: Any
    prediction: Any
    reason: str
    row: Any
    status: str
    score: float
    feature: str | None


class Forecast(NamedTuple):
    """What a key's target is expected to be at a later time.

    Attributes:
        lower: The lower end of its interval. Both are infinite after a key's first few rows.
        made_at: The time of the key's latest row. A later forecast replaces an earlier one.
    """

    key: Any
    event_time: Timestamp
    prediction: float
    lower: float
    upper: float
    made_at: Timestamp


class Fleet(NamedTuple):
    """The outputs of `LearnPerKey`, all in the global window.

    Every input row is in exactly one of `predictions`, `late` and `invalid`.

    Attributes:
        predictions: A `Prediction` for each row that was shown to its model.
        outliers: An `Outlier` for each of those that was filtered, and for each gross late row.
        late: A `Late` for each row that came too late to be learned in order.
        invalid: An `Invalid` for each row that could not be used.
        models: `(key, snapshot)` pairs for `warm_start`, each with the key's monitor. A model
            with no `to_dict` stands for its own snapshot.
        incidents: An `Incident` when one becomes an alert, and when one closes. At the end of
            bounded input, also one for each that is still open and no alert.
        open_alerts: At the end of bounded input, each alert that is still open, as it stands.
        forecasts: With `horizon`, a key's `Forecast`s each time that its model goes to `models`.
    """

    predictions: beam.PCollection
    outliers: beam.PCollection
    late: beam.PCollection
    invalid: beam.PCollection
    models: beam.PCollection
    incidents: beam.PCollection
    open_alerts: beam.PCollection
    forecasts: beam.PCollection
