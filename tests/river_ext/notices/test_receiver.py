import json
import logging
import smtplib
import traceback
from email import message_from_string, policy
from unittest import mock

import pytest
import requests

from river_ext import Notices, Receiver
from river_ext.notices import receiver
from tests.river_ext.notices.fleets import DAY, SECRET, as_they_come, trouble, webhook


@pytest.fixture(autouse=True)
def _no_pauses_and_no_leak(monkeypatch, caplog):
    monkeypatch.setattr(receiver, "PAUSES", (0, 0))
    caplog.set_level(1)
    yield
    assert SECRET not in "".join(each.getMessage() for each in caplog.get_records("call"))


def told(*keys):
    records = [each for day, key in enumerate(keys) for each in trouble(key, day * DAY, [5])]
    return as_they_come(Notices(), records)


def test_each_notice_is_posted_in_order_through_a_hiccup():
    answers = iter([503, 429])
    with webhook(lambda _: next(answers, 200)) as hook:
        assert Receiver(hook.url).send(notices := told("a", "é\n")) == []
    assert hook.took == [each.to_dict() for each in notices]


@pytest.mark.parametrize("status", [500, 404, 302])
def test_what_a_receiver_does_not_take_is_owed(status):
    with webhook(lambda message: 200 if message["key"] == "a" else status) as hook:
        to, notices = Receiver(hook.url), told("a", "b", "c")
        assert to.send(notices) == notices[2:]
        assert (len(hook.heard), to.problem) == (2 + 3, f"status {status}")
    assert (to.send(notices), to.problem) == (notices, "ConnectionError")


def test_a_message_that_is_refused_holds_up_only_its_own_notice():
    with webhook(lambda message: 400 if message["key"] == "a" else 200) as hook:
        assert Receiver(hook.url).send(notices := told("a", "b")) == notices[:2]
    assert [each["key"] for each in hook.heard] == ["a", "b", "b"]


def test_other_requests_are_still_logged(caplog):
    with webhook() as hook:
        Receiver(hook.url).send(told("a"))
    logging.getLogger("urllib3.connectionpool").warning("the program's own")
    assert caplog.messages == ["the program's own"]


@pytest.mark.parametrize(
    "url", ["{}", "http:///{}", "http://[{}", "http://a:{}/", "nosuch://{}", "pagerduty://{}"]
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(ValueError, match="it is a secret") as caught:
        Receiver(url.format(SECRET))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_apprise_delivers_and_its_failure_is_owed():
    with webhook() as hook:
        to = Receiver(hook.url.replace("http", "json"))
        assert to.send(notices := told("a")) == []
        hook.answer = lambda _: 500
        assert to.send(notices) == notices
    assert [each["title"] for each in hook.took] == ["Alert: burst at a", "Ended: burst at a"]
    assert all(text in hook.took[0]["message"] for text in (notices[0].text, notices[0].id))
    assert SECRET not in repr(to)


@pytest.fixture
def posted(monkeypatch):
    """What would have gone to a service. Nothing is sent."""
    bodies = []

    def send(self, request, **options):
        bodies.append(json.loads(request.body))
        return mock.Mock(status_code=200, content=b"ok", text="ok", headers={})

    monkeypatch.setattr(requests.Session, "send", send)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
    return bodies


def test_an_end_resolves_its_own_incident_on_pagerduty(posted):
    assert Receiver(f"pagerduty://{SECRET}@{SECRET}").send(notices := told("a", "b")) == []
    assert [(each["event_action"], each["dedup_key"]) for each in posted] == [
        ("resolve" if each.ended else "trigger", each.id) for each in notices
    ]


def test_a_key_mentions_no_one_on_slack(posted):
    keys = "<!channel> <@U1> <http://x.test|y>", "@here"
    notices = Notices().add([trouble(key, 0, [5])[0][1] for key in keys])
    assert Receiver(f"slack://T{SECRET}/B{SECRET}/{SECRET}").send(notices) == []
    text = json.dumps(posted)
    assert "channel" in text and not any(each in text for each in ("<!", "<@", "<http", "@here"))


def test_a_key_is_only_text_in_a_mail(monkeypatch):
    monkeypatch.setattr(smtplib, "SMTP", server := mock.Mock())
    server().sendmail.return_value = {}
    keys = "a\r\nBcc: x@example.com", "z<b>"
    notices = Notices().add([trouble(key, 0, [5])[0][1] for key in keys])
    url = f"mailto://me:{SECRET}@127.0.0.1?from=me@example.com&to=you@example.com"
    assert Receiver(url).send(notices) == []
    mail = message_from_string(server().sendmail.call_args.args[2], policy=policy.default)
    assert mail["Bcc"] is None and "a Bcc" in mail["Subject"]
    assert "<b>" not in mail.get_body().get_content()
