"""What `LearnFromLabels` puts out."""

from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp


class Outcome(NamedTuple):
    """What became of a request.

    Attributes:
        key: The request's key.
        id: Its id.
        requested_at: Its timestamp.
        settled_at: When its label came, or its wait ended.
        prediction: The one that was made at `requested_at`. None if the request was invalid.
        target: The label, the default, or None.
        error: `target - prediction`, where True is 1. None unless both are numbers.
        status: With a target, what the model did with it: `"warming"`, `"learned"`,
            `"filtered"`, `"late"` or `"invalid"`. Otherwise `"unlabelled"`, or `"repeated"` if
            an earlier request had the same id.
        defaulted: Whether the target is the default.
        carried: The fields that `carry` names.
    """

    key: Any
    id: Any
    requested_at: Timestamp
    settled_at: Timestamp
    prediction: Any
    target: Any
    error: float | None
    status: str
    defaulted: bool
    carried: dict[str, Any]


class Unmatched(NamedTuple):
    """A label that no model was shown.

    Attributes:
        id: The id that it came with.
        event_time: Its timestamp.
        label: Its value.
        reason: `"repeated"`, `"too late"` or `"no request"`.
    """

    id: Any
    event_time: Timestamp
    label: Any
    reason: str


class LabelledFleet(NamedTuple):
    """The outputs of `LearnFromLabels`, all in the global window.

    Attributes:
        predictions: A `Prediction` for each request, unless it is `late` or `invalid`.
            The id is in `carried`.
        outcomes: An `Outcome` for each request that has a usable key, id and time.
        unmatched: An `Unmatched` for each usable label that is in no outcome.
        outliers: An `Outlier` for each label that was filtered. Its `row` has the id.
        late: A `Late` for each request or label that came after its key had moved past its time.
        invalid: An `Invalid` for each request or label that could not be used.
        models: `(key, snapshot)` pairs, as in `Fleet`.
        incidents: As in `Fleet`, of each key's labels at the times when they came.
        open_alerts: As in `Fleet`.
    """

    predictions: beam.PCollection
    outcomes: beam.PCollection
    unmatched: beam.PCollection
    outliers: beam.PCollection
    late: beam.PCollection
    invalid: beam.PCollection
    models: beam.PCollection
    incidents: beam.PCollection
    open_alerts: beam.PCollection
