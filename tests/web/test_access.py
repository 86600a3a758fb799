import socket
import time

import pytest
from pydantic import ValidationError

from ringwatch.errors import UserError
from ringwatch.settings.http import HttpSettings
from ringwatch.web import sign_in
from ringwatch.web.guard import MAX_BODY_BYTES
from ringwatch.web.server import HttpServer
from tests.support.console import SIGNED, TOKEN, make_alert, serving, store

PRIVATE = ("/", "/alerts/a1", "/account?id=a", "/api/v1/alerts", "/api/v1/cases.csv")
REVIEW = SIGNED | {"alert": "a1", "state": "closed"}
FORM = SIGNED | {"case": "c1", "state": "in_review"}


@pytest.fixture(autouse=True)
def an_alert(database):
    store(database, make_alert("a1"))


def statuses(client, **headers):
    return {client.get(path, headers=headers).status_code for path in PRIVATE}


def test_only_loopback_names_are_answered(client):
    for host in ("localhost:9750", "127.0.0.1", "[::1]:8000"):
        assert statuses(client, host=host) == {200}
    for host in ("other.example", "localhost.other.example:9750", "127.0.0.1.other.example"):
        assert statuses(client, host=host) == {403}


def test_other_sites_can_only_link_to_it(client):
    for headers in (
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "empty"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ):
        assert statuses(client, **headers) == {403}
        assert client.post("/api/v1/reviews", json=REVIEW, headers=headers).status_code == 403
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert statuses(client, **link) == {200}
    assert client.post("/reviews", data=FORM, headers=link).status_code == 403
    assert client.get("/api/v1/reviews").json()["items"] == []
    own = {"origin": str(client.base_url)}
    assert client.post("/reviews", data=FORM, headers=own).status_code == 303
    assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]


def test_beyond_loopback_it_is_locked_until_a_token_is_set(database):
    with serving(database, listen="0.0.0.0:9750") as client:
        assert statuses(client) == statuses(client, authorization="Bearer") == {403}
        assert "RINGWATCH_HTTP__TOKEN" in client.get("/api/v1/alerts").json()["error"]
        assert client.post("/sign-in", data={"token": ""}).status_code == 403


def test_the_token_admits_scripts_and_browsers(database, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    with serving(database, listen="0.0.0.0:9750", token_file=tmp_path / "token") as client:
        assert statuses(client) == statuses(client, authorization=f"Bearer {TOKEN}x") == {401}
        assert client.post("/api/v1/reviews", json=REVIEW).status_code == 401
        assert statuses(client, authorization=f"bearer {TOKEN}", host="any.example") == {200}
        assert client.post("/sign-in", data={"token": "错"}).status_code == 401
        signed_in = client.post("/sign-in", data={"token": TOKEN, "back": "/alerts/a1"})
        assert signed_in.headers["location"] == "/alerts/a1"
        assert "HttpOnly" in signed_in.headers["set-cookie"]
        assert TOKEN not in signed_in.headers["set-cookie"]
        assert statuses(client) == {200}
        session = client.cookies[sign_in.SESSION_COOKIE]
        cookie = f"{sign_in.SESSION_COOKIE}={session}"
        assert statuses(client, cookie=cookie.replace("=", "=9")) == {401}
    with serving(database, token="another-token-entirely") as client:
        assert statuses(client, cookie=cookie) == {401}
    with serving(database, token=TOKEN) as client:
        assert statuses(client, cookie=cookie) == {200}
        later = time.time() + sign_in.SESSION_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        assert statuses(client, cookie=cookie) == {401}


def test_signing_out_ends_that_session_and_no_other(database):
    with serving(database, token=TOKEN) as client:
        cookies = []
        for _ in range(2):
            client.post("/sign-in", data={"token": TOKEN})
            cookies.append(f"{sign_in.SESSION_COOKIE}={client.cookies[sign_in.SESSION_COOKIE]}")
        client.post("/sign-out")
        assert statuses(client) == statuses(client, cookie=cookies[1]) == {401}
        assert statuses(client, cookie=cookies[0]) == {200}


def test_health_checks_need_no_token(database):
    with serving(database, token=TOKEN, listen="0.0.0.0:9750") as client:
        assert [client.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ready\n"]


def test_a_form_never_leads_off_the_console(client):
    for back in (
        "https://other.example",
        "//other.example",
        "/\\other.example",
        "/\t/other.example",
    ):
        assert client.post("/reviews", data=FORM | {"back": back}).headers["location"] == "/"


def test_large_requests_are_refused(client):
    for path in ("/reviews", "/api/v1/reviews"):
        for content in (b"x" * (MAX_BODY_BYTES + 1), iter([b"x" * MAX_BODY_BYTES, b"x"])):
            assert client.post(path, content=content).status_code == 413


def test_it_works_under_a_proxys_prefix(database):
    with serving(database, public_url="https://tools.example/ringwatch/") as client:
        proxied = {"host": "tools.example", "origin": "https://tools.example"}
        for path in ("/", "/ringwatch/"):
            assert 'href="/ringwatch/cases/c1"' in client.get(path, headers=proxied).text
            assert client.get(f"{path}static/console.css").status_code == 200
        saved = client.post("/reviews", data=FORM | {"back": "/alerts/a1"}, headers=proxied)
        assert saved.headers["location"] == "/ringwatch/alerts/a1"
        assert "Secure" in saved.headers["set-cookie"]


def test_bad_settings_name_the_cause_and_not_the_token(tmp_path):
    (tmp_path / "empty").touch()
    for settings, cause in [
        ({"token": "too-short"}, "16 to 1,024"),
        ({"token_file": tmp_path / "empty"}, "16 to 1,024"),
        ({"token_file": tmp_path / "missing"}, "cannot read http.token_file"),
        ({"token": TOKEN, "token_file": tmp_path / "empty"}, "only one"),
    ]:
        with pytest.raises(UserError, match=cause) as refusal:
            HttpSettings(**settings).read_token()
        assert "too-short" not in str(refusal.value)
    for listen in ("9750", "127.0.0.1", "127.0.0.1:70000", "http://127.0.0.1:9750"):
        with pytest.raises(ValidationError, match="HOST:PORT"):
            HttpSettings(listen=listen)


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = HttpSettings(listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(UserError, match=r"already in use.*--listen"):
            HttpServer(settings)
