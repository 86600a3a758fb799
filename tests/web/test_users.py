import time

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from ringwatch.cli.app import app
from ringwatch.settings.http import HttpSettings
from ringwatch.web import sign_in
from tests.support.console import SIGNED, TOKEN, in_days, make_alert, serving, store, text_of

PASSWORD = "a password: 口令 of length"
CLOSING = {"cases": ["c1"], "state": "closed", "outcome": "reported"}


@pytest.fixture(autouse=True)
def an_alert(database):
    store(database, make_alert("a1"))


@pytest.fixture
def users_file(tmp_path):
    return tmp_path / "users.json"


@pytest.fixture
def user(users_file):
    def run(*arguments, password=PASSWORD):
        command = ["user", *arguments, "--users-file", str(users_file)]
        return CliRunner().invoke(app, command, input=f"{password}\n")

    return run


def check_roles(client, analyst, supervisor):
    def post(path, who, **body):
        return client.post(f"/api/v1/{path}", json=SIGNED | body, headers=who).status_code

    known = {"accounts": ["a", "b"], "expires": in_days(2)}
    assert [post("known-sets", who, **known) for who in (analyst, supervisor)] == [403, 201]
    assert post("case-reviews", analyst, **CLOSING) == 201
    assert post("case-reviews", analyst, cases=["c1"], state="escalated") == 201
    assert post("case-reviews", analyst, **CLOSING) == 403
    for state in ("closed", "in_review"):
        assert post("reviews", analyst, group="g1", state=state) == 403
    assert "Only a supervisor can close" in client.get("/cases/c1", headers=analyst).text
    assert post("case-reviews", supervisor, **CLOSING) == 201
    assert post("case-reviews", analyst, **CLOSING | {"outcome": "unrelated"}) == 403
    assert post("reviews", analyst, group="g1", state="new") == 403
    log = client.get("/api/v1/reviews", headers=analyst).json()["items"]
    return [entry["reviewer"] for entry in log[:2]]


def test_users_have_their_own_tokens_and_roles(database, users_file, user):
    analyst, supervisor = (
        {"authorization": f"Bearer {user(*arguments, '--token').stdout.strip()}"}
        for arguments in (["分析员"], ["lead", "--role", "supervisor"])
    )
    assert user().stdout == "lead (supervisor)\n分析员 (analyst)\n"
    assert analyst["authorization"][7:] not in users_file.read_text("utf-8")
    assert users_file.stat().st_mode & 0o077 == 0
    with serving(database, users_file=users_file, token=TOKEN, listen="0.0.0.0:9750") as client:
        assert check_roles(client, analyst, supervisor) == ["lead", "分析员"]
        assigned = {"cases": ["c1"], "owner": "Lead"}
        assert (
            "no user Lead"
            in client.post("/api/v1/case-reviews", json=assigned, headers=analyst).text
        )

        shared = {"authorization": f"Bearer {TOKEN}"}
        note = {"cases": ["c1"], "reviewer": "lead", "reason": "From a script"}
        (entry,) = client.post("/api/v1/case-reviews", json=note, headers=shared).json()
        assert entry["reviewer"] == "lead (shared token)"
        assert client.post("/sign-in", data={"token": TOKEN}).status_code == 401
        assert client.post("/sign-in", data={"name": "lead", "password": ""}).status_code == 401

        user("lead", "--remove")
        assert client.get("/", headers=supervisor).status_code == 401


def test_a_session_follows_its_users_role_and_ends_with_the_password(database, users_file, user):
    assert "12 characters" in str(user("a.b 分析员", password="short").exception)
    user("a.b 分析员")
    with serving(database, users_file=users_file) as client:
        assert 'name="password"' in client.get("/").text
        assert client.post(
            "/sign-in", data={"name": "a.b 分析员", "password": PASSWORD}
        ).is_redirect
        assert "a.b 分析员 · analyst" in text_of(client.get("/"))
        user("a.b 分析员", "--role", "supervisor")
        assert "a.b 分析员 · supervisor" in text_of(client.get("/"))
        user("a.b 分析员", password="another password")
        assert client.get("/").status_code == 401
        users_file.write_text("{")
        assert "cannot read http.users_file" in text_of(client.get("/"), 503)


def test_wrong_passwords_are_slowed_down(database, users_file, user, monkeypatch):
    user("one")
    monkeypatch.setattr(sign_in, "MOST_FAILURES", 2)
    with serving(database, users_file=users_file) as client:

        def attempt(password):
            return client.post("/sign-in", data={"name": "one", "password": password}).status_code

        assert list(map(attempt, ["wrong", "wrong", PASSWORD])) == [401, 401, 429]
        later = time.time() + sign_in.FAILURE_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        assert attempt(PASSWORD) == 303


@pytest.mark.parametrize(
    "roles", [{"role_header": "X-Groups", "supervisor_role": "heads"}, {"supervisors": ["lead"]}]
)
def test_a_sign_on_proxy_names_users_and_their_roles(database, roles):
    analyst = {"X-User": "分析员".encode(), "X-Groups": "staff, deputy heads"}
    supervisor = {"X-User": "lead", "X-Groups": "staff, heads"}
    with serving(database, user_header="X-User", **roles) as client:
        assert client.post("/api/v1/case-reviews", json=SIGNED | CLOSING).status_code == 403
        assert check_roles(client, analyst, supervisor) == ["lead", "分析员"]
        assert 'name="reviewer"' not in client.get("/alerts/a1").text


def test_with_no_roles_set_up_everyone_may_do_everything(database):
    with serving(database, user_header="X-User") as client:
        for state in ("escalated", "closed"):
            review = SIGNED | {"group": "g1", "state": state}
            assert client.post("/api/v1/reviews", json=review, headers={"X-User": "a"}).is_success
    with pytest.raises(ValidationError, match="need user_header"):
        HttpSettings(role_header="X-Groups")
