import shutil
import subprocess
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.responses import HTMLResponse

from harness.daemon import RINGWATCH, Daemon
from ringwatch.settings.http import HttpSettings
from ringwatch.web.server import HttpServer
from tests.support.console import (
    SIGNED,
    TOKEN,
    in_days,
    make_alert,
    make_evidence,
    make_exhibit,
    make_trades_evidence,
    serving,
    store,
)

pytestmark = pytest.mark.xdist_group("browser")
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


def replay_a_ring(folder):
    """Forty accounts, of which the first five start to move together on day 70."""
    random = np.random.default_rng(0)
    returns = random.normal(0, 0.01, (110, 40))
    returns[70:, :5] = 0.2 * returns[70:, :5] + random.normal(0, 0.01, (40, 1))
    ids = [f"{number:06}" for number in range(40)]
    days = (np.datetime64("2024-01-01") + np.arange(110)).astype(str)
    rows = [
        ["time", *ids],
        *([day, *map(str, row)] for day, row in zip(days, returns, strict=True)),
    ]
    (folder / "returns.csv").write_text("\n".join(map(",".join, rows)))
    (folder / "accounts.csv").write_text("account,name\n000001,示例成长混合\n", "utf-8")
    arguments = ["--returns", "returns.csv", "--accounts", "accounts.csv", "--state", "state"]
    subprocess.run([RINGWATCH, "replay", *arguments], cwd=folder, check=True)


def test_an_analyst_closes_a_group_and_finds_the_review_after_a_restart(page, tmp_path):
    replay_a_ring(tmp_path)
    command, env = (tmp_path, "serve", "--state", "state"), {"RINGWATCH_HTTP__TOKEN": TOKEN}
    complaints = []
    with Daemon(*command, env=env) as serve:
        page.goto(serve.url + "/?detector=returns")
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        page.on("console", lambda message: complaints.append(message.text))
        page.locator("a.open").first.click()
        expect(page.locator("#members")).to_contain_text("示例成长混合")
        expect(page.locator("#returns .line")).to_have_count(5)
        expect(page.locator("#returns .window")).to_be_visible()
        expect(page.locator("#correlations rect")).to_have_count(25)

        review = page.locator("#review")
        review.get_by_label("Closed").check()
        review.get_by_label("Outcome").select_option("explained")
        review.get_by_label("Reason").fill("同一经理, and disclosed")
        review.get_by_label("Your name").fill("分析员 1")
        review.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator("#log")).to_contain_text("Closed")
        assert serve.stop() == 0
        assert TOKEN not in serve.stderr.read_text()

    with Daemon(*command, env=env) as serve:
        page.goto(serve.url)
        expect(page.get_by_text("No cases match")).to_be_visible()
        page.get_by_role("link", name="Closed").click()
        page.locator("a.open").first.click()
        expect(page.locator("#log")).to_contain_text("分析员 1")
        expect(page.locator("#log")).to_contain_text("同一经理, and disclosed")

        page.get_by_text("These accounts are known to be related").click()
        page.locator("#known").get_by_label("Reason").fill("One manager")
        page.get_by_role("button", name="Mark as related").click()
        expect(page.locator("#known")).to_contain_text("In force 5 accounts")

        with page.expect_download() as download:
            page.get_by_role("link", name="Export case").click()
        download.value.save_as(tmp_path / "case.html")
        page.locator("#members").get_by_role("link", name="000001").click()
        expect(page.locator("#returns")).to_contain_text("with 4 other accounts")
        expect(page.locator("#returns tbody")).to_contain_text("000002")

    page.goto((tmp_path / "case.html").as_uri())
    expect(page.locator("#log")).to_contain_text("同一经理, and disclosed")
    expect(page.locator("#returns .line").first).to_have_css("fill", "none")
    assert [text for text in complaints if "Content Security Policy" in text] == []


def test_names_and_ids_stay_text(page, database, client):
    markup = "\"'></title></textarea></svg><i class=injected>{{ 7 * 7 }}"
    members = [markup, "..", "a/b?c#d&e=%2F", " 007"]
    evidence = make_evidence(members, markup) | make_trades_evidence(members, markup)
    data = {"summary": markup, "instruments": [markup], "priority_reason": markup, "case": markup}
    alert = make_alert("a1", markup, members, evidence=evidence, **data)
    store(database, make_alert("a0", "g0", members, "trades", evidence=evidence, **data))
    store(database, alert, chart_data=make_exhibit(members), accounts=[(markup, markup, markup)])
    signed = dict.fromkeys(SIGNED, markup) | {"group": markup}
    for path, fields in [
        ("reviews", {"state": "in_review"}),
        ("known-sets", {"accounts": members, "expires": in_days(2)}),
    ]:
        client.post(f"/api/v1/{path}", json=signed | fields).raise_for_status()
    assigned = dict.fromkeys([*SIGNED, "owner"], markup) | {"cases": [markup]}
    client.post("/api/v1/case-reviews", json=assigned).raise_for_status()

    def check():
        expect(page.locator("main")).to_contain_text(markup)
        assert page.locator(".injected").count() == 0

    for path in (
        *("/", "/reviews", "/known-sets", "/search?q=injected", "/alerts/a0"),
        *(start + quote(markup) for start in ("/cases/", "/company?name=", "/instrument?id=")),
    ):
        page.goto(f"{client.base_url}{path}")
        check()
    for place, member in enumerate(sorted(members)):
        page.goto(f"{client.base_url}/alerts/a1")
        page.locator("#members a.id").nth(place).click()
        expect(page.locator("h1")).to_contain_text("Account")
        assert page.locator("h1 .id").text_content() == member
        check()
    page.set_content(client.get("/api/v1/cases/a1").text)
    check()


def test_another_site_can_link_to_it_but_not_read_frame_or_post(page, database, client):
    store(database, make_alert("a1"))
    fields = SIGNED | {"case": "c1", "state": "in_review"}
    site = f"""<a href="{client.base_url}/alerts/a1">link</a>
        <iframe src="{client.base_url}/alerts/a1"></iframe>
        <form method="post" action="{client.base_url}/reviews"><button>post</button>
        {"".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())}"""
    with HttpServer(HttpSettings(listen="127.0.0.1:0")) as other:
        other.start(HTMLResponse(site))
        page.goto(other.url)
        assert "Summary of a1" not in page.frames[1].content()
        read = "url => fetch(url).then(answer => answer.text(), () => 'refused')"
        assert page.evaluate(read, f"{client.base_url}/api/v1/alerts") == "refused"
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("other web sites are refused")
        page.goto(other.url)
        page.get_by_role("link").click()
        expect(page.locator(".summary")).to_have_text("Summary of a1.")
    assert client.get("/api/v1/reviews").json()["items"] == []


def save(page, name, state, reason, outcome=None, form="#review"):
    form = page.locator(form)
    form.get_by_label(state, exact=True).check()
    if outcome:
        form.get_by_label("Outcome").select_option(outcome)
    form.get_by_label("Reason").fill(reason)
    form.get_by_label("Your name").fill(name)
    form.get_by_role("button", name="Save", exact=True).click()


def states(client):
    return {item["id"]: item["state"] for item in client.get("/api/v1/alerts").json()["items"]}


def test_a_save_from_an_old_page_stops_shows_the_newer_entry_and_keeps_the_text(
    page, database, client
):
    store(database, make_alert("a1"))
    other = page.context.new_page()
    for each in (page, other):
        each.goto(f"{client.base_url}/cases/c1")
    save(other, "analyst 2", "Escalated", "The same phone number")
    expect(other.locator("#log")).to_contain_text("Escalated")
    save(page, "analyst 1", "Closed", "Looks like\nan index", "unrelated")
    expect(page.locator(".newer")).to_contain_text("The same phone number")
    expect(page.get_by_label("Reason")).to_have_value("Looks like\nan index")
    assert states(client) == {"a1": "escalated"}
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#log")).to_contain_text("Closed Unrelated analyst 1")


def test_closing_from_an_older_alerts_page_leaves_a_newer_one_open(page, database, client):
    store(database, make_alert("old"), make_alert("new", kind="grew", severity="critical"))
    page.goto(f"{client.base_url}/alerts/old")
    expect(page.locator("#later")).to_contain_text("Critical")
    save(page, "analyst 1", "Closed", "One manager", "explained")
    expect(page.locator("#review")).to_contain_text("1 new alert since the last review")
    assert states(client) == {"old": "closed", "new": "new"}


def test_cases_are_chosen_in_the_queue_and_reviewed_together(page, database, client):
    store(database, *(make_alert(f"a{n}", f"g{n}", [f"00031{n}", "x"]) for n in (1, 2, 3)))
    page.goto(str(client.base_url))
    page.get_by_text("000312").dblclick()
    assert page.evaluate("getSelection().toString().trim()") == "000312"
    expect(page.locator("#bulk")).to_be_hidden()
    for case in ("c1", "c3"):
        page.get_by_label(f"Choose {case}").check()
    save(page, "analyst 1", "Closed", "Feeder funds", "explained", "#bulk")
    expect(page.locator("a.open")).to_have_text(["Summary of a2."])
    page.get_by_label("Choose all").check()
    page.get_by_role("button", name="assign to me").click()
    expect(page.locator(".owner")).to_have_text("analyst 1")
    assert states(client) == {"a1": "closed", "a2": "new", "a3": "closed"}


def test_words_in_the_log_are_apart(page, client):
    new = SIGNED | {"accounts": list("abcde"), "expires": in_days(2)}
    client.post("/api/v1/known-sets", json=new)
    page.goto(f"{client.base_url}/reviews")
    assert "5 accounts until" in page.locator("tbody").inner_text()


@pytest.mark.parametrize("weight", [6.25, 123_456_789])
def test_a_printed_case_has_every_holdings_column(page, database, client, weight):
    members = [f"m{number:02}" for number in range(20)]
    evidence = make_evidence(members, "A stock with rather a long name")
    evidence["shared_positions"][0]["weights"] = dict.fromkeys(members, weight)
    store(database, make_alert("a1", members=members, detector="holdings", evidence=evidence))
    width = 718  # A4, less margins of 1 cm
    page.set_viewport_size({"width": width, "height": 1000})
    page.emulate_media(media="print")
    page.goto(f"{client.base_url}/cases/c1")
    cells = page.locator("#holdings td.weight:visible")
    edges = cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(edges) == 20 and max(edges) <= width


def test_a_review_outlives_the_session_in_which_it_was_typed(page, database):
    store(database, make_alert("a1"))

    def sign_in(tab):
        tab.get_by_label("Token").fill(TOKEN)
        tab.get_by_role("button", name="Sign in").click()

    with serving(database, token=TOKEN) as client:
        page.goto(f"{client.base_url}/cases/c1")
        sign_in(page)
        page.get_by_label("Escalated").check()
        page.get_by_label("Reason or note").fill("An hour's </textarea> work")
        page.get_by_role("textbox", name="Your name").fill("analyst 1")
        page.context.clear_cookies()
        page.get_by_role("button", name="Save", exact=True).click()
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Sign in in a new tab").click()
        sign_in(opened.value)
        expect(opened.value.get_by_role("button", name="Sign out")).to_be_visible()
        page.get_by_role("button", name="Save again").click()
        expect(page.locator("#log")).to_contain_text("Escalated")
        expect(page.locator("#log")).to_contain_text("An hour's </textarea> work")
