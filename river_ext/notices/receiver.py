"""Sending notices to a URL, which is a secret."""

import contextlib
import contextvars
import logging
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import requests

from river_ext.notices import wording
from river_ext.notices.records import Notice

VARIABLE = "BEAM_ROBUST_NOTIFY"
PAUSES, TIMEOUT = (0.5, 2.0), 10.0  # Seconds between tries, and for an answer.
_ITS_OWN_FAULT = (400, 413, 422)  # The receiver is up, and will not have this message.
_LIBRARIES = ("urllib3", "requests", "oauthlib", "apprise")
# Chat services would take these for a mention or a link.
_MARKUP = re.compile(r"<|@(?=all|channel|everyone|here)")
_SENDING = contextvars.ContextVar("sending", default=False)

Message = TypeVar("Message", bound=Notice | Mapping[str, Any])


class Receiver:
    """Somewhere to send notices. The URL appears in no error, log or `repr`.

    Args:
        url: An `http://` or `https://` URL is posted each notice as JSON. Any other is Apprise's,
            such as `slack://`, `pagerduty://` or `mailtos://`.

    Attributes:
        problem: Why the last call of `send` left something unsent, or None.

    Example:
        >>> Receiver("https://example.com/hooks/s3cret")
        <Receiver for https>
    """

    def __init__(self, url: str) -> None:
        if not isinstance(url, str):
            raise TypeError(f"the URL must be text, not {type(url).__name__}")
        self._url = url.strip()
        self.problem: str | None = None
        self._scheme = self._url.partition("://")[0].lower()
        with _unlogged(), contextlib.suppress(Exception):  # Their errors quote the URL.
            if self._is_plain:
                requests.Request("POST", self._url).prepare()
                return
            if self._service("") is not None:
                return
        raise ValueError(
            "the URL is neither http://HOST/PATH, https://HOST/PATH nor a whole one of Apprise's, "
            "such as slack://TOKEN/TOKEN/TOKEN; it is not shown, since it is a secret"
        )

    def __repr__(self) -> str:
        return f"<Receiver for {self._scheme}>"

    def send(self, notices: Iterable[Message]) -> list[Message]:
        """Send these in order, with three tries each. Returns those that are still owed.

        It stops at a receiver that is down, and raises nothing. Give it the rest again later.
        A notice may also be given as its `to_dict()`.
        """
        owed, refused, rest = [], set(), iter(notices)
        self.problem = None
        for notice in rest:
            message: Any = notice.to_dict() if isinstance(notice, Notice) else notice
            if message["id"] in refused:  # Its end must not overtake it.
                owed.append(notice)
            elif (status := self._persist(message)) in _ITS_OWN_FAULT:
                refused.add(message["id"])
                owed.append(notice)
            elif status is not None:
                return [*owed, notice, *rest]
        return owed

    @property
    def _is_plain(self) -> bool:
        return self._scheme in ("http", "https")

    def _persist(self, message: Mapping[str, Any]) -> int | str | None:
        """None once it is taken, or else the status or the error of the last try."""
        for pause in (0, *PAUSES):
            time.sleep(pause)
            try:
                with _unlogged():
                    failure = self._post(message) if self._is_plain else self._notify(message)
            except Exception as error:  # Its text would quote the URL.
                failure = type(error).__name__
            if failure is None:
                return None
            if failure in _ITS_OWN_FAULT:
                break
        self.problem = f"status {failure}" if isinstance(failure, int) else failure
        return failure

    def _post(self, message: Mapping[str, Any]) -> int | str | None:
        # A redirect would turn the post into a GET, and its 200 would pass for delivery.
        options: Any = {"timeout": TIMEOUT, "allow_redirects": False, "stream": True}
        with requests.post(self._url, json=message, **options) as answer:
            return None if answer.status_code // 100 == 2 else answer.status_code

    def _notify(self, message: Mapping[str, Any]) -> str | None:
        import apprise

        where = "" if message["key"] is None else f" at {wording.name(message['key'])}"
        more = f" and {message['keys'] - 1:,} more" if message["keys"] > 1 else ""
        title = f"{'Ended' if message['ended'] else 'Alert'}: {message['kind']}{where}{more}"
        since = message["start"][:19].replace("T", " ")
        body = f"{message['text']} Since {since} UTC. {message['id']}"
        body, title = (_MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", text) for text in (body, title))
        tone = apprise.NotifyType.SUCCESS if message["ended"] else apprise.NotifyType.FAILURE
        service = apprise.Apprise(self._service(message["id"]))
        is_sent = service.notify(body, title, tone, apprise.NotifyFormat.TEXT)
        return None if is_sent else "Apprise could not deliver it"

    def _service(self, notice: str) -> Any:
        import apprise  # It is slow to import, and a plain URL has no use for it.

        url = self._url
        if self._scheme == "pagerduty":  # A notice is one incident there, and its end resolves it.
            url += f"{'&' if '?' in url else '?'}action=map&dedup={notice}"
        return apprise.Apprise.instantiate(url, apprise.AppriseAsset(async_mode=False))


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """The libraries log the URL's path. What they log for the rest of the program is kept."""
    for name in {*_LIBRARIES, *logging.Logger.manager.loggerDict.copy()}:
        if name.startswith(_LIBRARIES):
            logging.getLogger(name).addFilter(_is_harmless)
    token = _SENDING.set(True)
    try:
        yield
    finally:
        _SENDING.reset(token)


def _is_harmless(record: logging.LogRecord) -> bool:
    return not _SENDING.get()
