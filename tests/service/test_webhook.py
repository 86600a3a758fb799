import base64
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook, WebhookVerificationError

from ringwatch.errors import UserError
from ringwatch.settings.root import load_settings
from ringwatch.settings.service import WebhookSettings
from ringwatch.sinks.sink import DeliveryFailed
from ringwatch.sinks.webhook import WebhookSink, signed_headers
from tests.support.outbox import drain, store_alert
from tests.support.receivers import dead_end

SECRET, OTHER_SECRET = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in (1, 2))


def webhook(outbox, url, name="desk", **settings):
    secret = {} if "secret_file" in settings else {"secret": SECRET}
    return WebhookSink(name, WebhookSettings(url=url, **secret | settings), outbox)


def ids(events):
    return [event["id"] for event in events]


def test_the_reference_library_accepts_a_delivery(database, outbox, receiver):
    sink = webhook(outbox, receiver.url)
    alert = store_alert(database)
    drain(sink)
    (post,) = receiver.posts
    assert post.body == alert.to_json()
    assert Webhook(SECRET).verify(post.body, post.headers)["id"] == post.headers["webhook-id"]
    assert post.headers["content-type"] == "application/cloudevents+json"
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER_SECRET).verify(post.body, post.headers)


@given(st.binary(min_size=16, max_size=64), st.text(), st.booleans())
def test_any_secret_and_body_verify(key, text, padded):
    secret = "whsec_" + base64.b64encode(key).decode().rstrip("" if padded else "=")
    keys = WebhookSettings(url="http://127.0.0.1", secret=secret).read_keys()
    headers = signed_headers(keys, "an-id", text.encode(), int(time.time()))
    Webhook(secret).verify(text.encode(), headers, json_parse=False)


def test_a_secret_rotates_without_a_restart(database, outbox, receiver, tmp_path):
    file = tmp_path / "secret"
    file.write_text(SECRET + "\r\n", encoding="utf-8-sig")
    sink = webhook(outbox, receiver.url, secret_file=file)
    file.write_text(f"{OTHER_SECRET}\n{SECRET}\n")
    store_alert(database)
    drain(sink)
    for secret in (SECRET, OTHER_SECRET):
        assert Webhook(secret).verify(receiver.posts[0].body, receiver.posts[0].headers)


def test_a_failed_delivery_is_repeated_with_the_same_id_after_a_restart(database, outbox, receiver):
    sink = webhook(outbox, receiver.url)
    alerts = [store_alert(database) for _ in range(3)]
    assert sink.deliver()
    receiver.answer = lambda _: (503, {"retry-after": "120"})
    with pytest.raises(DeliveryFailed, match="HTTP 503") as failure:
        sink.deliver()
    assert failure.value.retry_after == 120
    assert sink.backlog().depth == 2
    receiver.answer = lambda _: (200, {})
    drain(webhook(outbox, receiver.url))
    sent = [post.headers["webhook-id"] for post in receiver.posts]
    assert sent == [alerts[n].id for n in (0, 1, 1, 2)]
    assert sink.backlog() == (0, None)


def test_a_refused_alert_holds_up_no_other_and_is_not_lost(database, outbox, receiver):
    sink = webhook(outbox, receiver.url)
    refused, later = store_alert(database, group="g-refused"), store_alert(database)
    receiver.answer = lambda body: (422 if b"g-refused" in body else 200, {})
    for _ in range(2):
        with pytest.raises(DeliveryFailed, match="HTTP 422"):
            drain(sink)
    assert ids(receiver.taken) == [later.id]
    assert sink.backlog().depth == 1
    receiver.answer = lambda _: (200, {})
    drain(webhook(outbox, receiver.url))
    assert ids(receiver.taken) == [later.id, refused.id]
    assert sink.backlog().depth == 0


def test_a_new_webhook_starts_from_now_unless_it_asks_for_the_past(database, outbox, receiver):
    old = store_alert(database)
    sinks = webhook(outbox, receiver.url), webhook(outbox, receiver.url, "all", backfill=True)
    new = store_alert(database)
    for sink in sinks:
        drain(sink)
    assert ids(receiver.taken) == [new.id, old.id, new.id]


def test_held_back_and_lesser_alerts_are_not_sent(database, outbox, receiver):
    sink = webhook(outbox, receiver.url, min_severity="warning")
    wanted = store_alert(database, severity="critical")
    store_alert(database, severity="info")
    store_alert(database, severity="critical", held=True)
    assert sink.backlog().depth == 1
    drain(sink)
    assert ids(receiver.taken) == [wanted.id]
    assert sink.backlog().depth == 0


def test_a_redirect_is_a_failure_and_is_not_followed(database, outbox, receiver):
    sink = webhook(outbox, receiver.url)
    store_alert(database)
    receiver.answer = lambda _: (307, {"location": f"{receiver.url}/elsewhere"})
    with pytest.raises(DeliveryFailed, match="HTTP 307"):
        sink.deliver()
    assert len(receiver.posts) == sink.backlog().depth == 1


def test_a_password_in_the_address_logs_in_and_is_never_quoted(database, outbox, receiver):
    with dead_end() as dead:
        addresses = receiver.url.removeprefix("http://"), f"127.0.0.1:{dead.getsockname()[1]}"
        live, failing = (
            webhook(outbox, f"http://desk:hunter2@{address}/hunter2?key=hunter2", str(number))
            for number, address in enumerate(addresses)
        )
        store_alert(database)
        drain(live)
        with pytest.raises(DeliveryFailed, match="refused") as failure:
            failing.deliver()
    assert base64.b64decode(receiver.posts[0].headers["authorization"][6:]) == b"desk:hunter2"
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"URL": "hooks.invalid/hunter2", "SECRET": SECRET}, "starts with http"),
        ({"URL": "http://127.0.0.1:hunter2/", "SECRET": SECRET}, "starts with http"),
        ({"URL": "http://127.0.0.1/hunter2"}, "one of secret and secret_file"),
        ({"URL": "http://127.0.0.1", "SECRET": "hunter2"}, "openssl rand"),
        ({"URL": "http://127.0.0.1", "SECRET": "hunter2 é" * 8}, "openssl rand"),
        ({"URL_FILE": "missing", "SECRET": SECRET}, "No such file"),
    ],
)
def test_bad_settings_name_the_webhook_and_quote_no_secret(monkeypatch, given, cause):
    for name, value in given.items():
        monkeypatch.setenv(f"RINGWATCH_SINKS__WEBHOOKS__DESK__{name}", value)
    with pytest.raises(UserError, match=rf"sinks\.webhooks\.desk.*{cause}") as failure:
        load_settings().sinks.check_secrets()
    assert "hunter2" not in str(failure.value)
