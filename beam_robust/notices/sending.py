"""The `SendNotices` sink."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import TimerSpec, on_timer
from apache_beam.utils.timestamp import Timestamp

from river_ext.notices.receiver import Receiver

from ..blocks.cells import bag, watermark_timer
from ..blocks.parcels import PARCEL
from ..keyed.machine import END_OF_INPUT
from ..streams.encoding import to_json
from ..windows import unwindowed

NAMESPACE = "beam_robust.SendNotices"
RETRY_SECONDS = 60

Address = str | Receiver | Callable[[], str]

_OWED, _LAST = bag("owed"), watermark_timer("last")
# The watermark may stand still, or race through a backlog.
_RETRY: Any = beam.DoFn.TimerParam(TimerSpec("retry", TimeDomain.REAL_TIME))


class SendNotices(beam.PTransform):
    """Sends each notice to a URL, at least once. See `river_ext.Receiver`.

    A receiver that is down fails no job. A stream keeps what is owed in its state, and tries again
    each minute. The output has what is still unsent when the input ends, or the job is drained, as
    the dicts that would have been posted. This transform and `Receiver.send` take those too.

    Args:
        url: The URL, which is in no display data, log or error, but is in the pickled job. To keep
            it out of that too, give a function that finds it, which each worker calls.

    Example:
        >>> import os
        >>> send = SendNotices(lambda: os.environ["BEAM_ROBUST_NOTIFY"])
    """

    def __init__(self, url: Address) -> None:
        super().__init__()
        self._address = url if callable(url) or isinstance(url, Receiver) else Receiver(url)

    def expand(self, notices: beam.PCollection) -> beam.PCollection:
        keyed = beam.Map(lambda notice: ("", to_json(notice).encode(errors="backslashreplace")))
        messages = unwindowed(notices, "Notices") | "Encode" >> keyed.with_output_types(PARCEL)
        if not notices.is_bounded:
            return messages | "Send" >> beam.ParDo(KeepSendingFn(self._address))
        gathered = messages | "Gather" >> beam.GroupByKey()
        return gathered | "Send" >> beam.ParDo(SendFn(self._address))


class _Sender(beam.DoFn):
    def __init__(self, address: Any) -> None:
        self._address = address

    def setup(self) -> None:
        self._receiver = Receiver(self._address()) if callable(self._address) else self._address

    def _unsent(self, encoded: Iterable[bytes]) -> list[Any]:
        """A shuffle keeps no order, and a notice's end must come last."""
        messages = sorted(map(json.loads, encoded), key=itemgetter("at", "ended", "keys"))
        unsent = self._receiver.send(messages)
        Metrics.counter(NAMESPACE, "sent").inc(len(messages) - len(unsent))
        Metrics.gauge(NAMESPACE, "owed").set(len(unsent))
        if unsent:
            log = logging.getLogger(__name__)
            log.warning("%d messages are still unsent: %s", len(unsent), self._receiver.problem)
        return unsent


class SendFn(_Sender):
    """Takes all the messages at once."""

    def process(self, element: Any) -> Iterator[Any]:
        yield from self._unsent(element[1])


class KeepSendingFn(_Sender):
    """No machine can do this, since whether a message was taken cannot be replayed from a log."""

    def process(
        self, element: PARCEL, owed: Any = _OWED, retry: Any = _RETRY, last: Any = _LAST
    ) -> None:
        # While anything is owed, a new message waits its turn, and the job does not wait for it.
        is_waiting = next(iter(owed.read()), None) is not None
        owed.add(element[1])
        if not is_waiting and self._keep_trying(owed, retry):
            last.set(Timestamp(micros=END_OF_INPUT))

    @on_timer(_RETRY.timer_spec)
    def on_retry(self, owed: Any = _OWED, retry: Any = _RETRY) -> None:
        self._keep_trying(owed, retry)

    @on_timer(_LAST.timer_spec)
    def on_last(self, owed: Any = _OWED, retry: Any = _RETRY) -> Iterator[Any]:
        unsent = self._unsent(owed.read())
        owed.clear()
        retry.clear()
        yield from unsent

    def _keep_trying(self, owed: Any, retry: Any) -> bool:
        unsent = self._unsent(owed.read())
        owed.clear()
        for message in unsent:
            owed.add(json.dumps(message).encode())
        if unsent:
            retry.set(Timestamp.now() + RETRY_SECONDS)
        return bool(unsent)
