from tests.support.console import make_alert, store, text_of


def test_search_finds_ids_as_people_type_them(database, client):
    alert = make_alert("a1", members=["000312", "A180", "600.SH"])
    store(database, alert, accounts=[("01", "华夏成长", ""), ("011", "100% Fund", "")])
    for text, found in [
        *(("a1", "/alerts/a1"), (" g1 ", "/groups/g1"), ("c1", "/cases/c1")),
        *(("01", "/account?id=01"), ("a180", "/account?id=A180"), ("600", "/account?id=600.SH")),
        *((text, "/account?id=000312") for text in ("000312.OF", "000312 ", "\uff10" * 3 + "312")),
    ]:
        assert client.get("/search", params={"q": text}).headers["location"] == found
    assert client.get("/account?id=000312%20").headers["location"] == "/account?id=000312"
    for other in ("600.SZ", "A181"):
        assert "No account" in text_of(client.get("/search", params={"q": other}))
    assert "01 华夏成长" in text_of(client.get("/search?q=华夏"))
    assert "Affiliation 000312" in text_of(client.get("/search?q=312"))
    assert [who["account"] for who in client.get("/api/v1/accounts?q=%25").json()] == ["011"]
    assert "There are no returns for this account" in text_of(client.get("/account?id=01"))


def test_what_does_not_exist_is_not_shown_as_an_account(client):
    assert "No account, company, instrument or case matches" in text_of(client.get("/search?q=zz"))
    assert "There is no account zz" in text_of(client.get("/account?id=zz"), 404)
    for path in ("/company?name=zz", "/instrument?id=zz"):
        assert client.get(path).status_code == 404
    assert client.get("/api/v1/account?id=zz").json()["detectors"]["returns"]["status"] == "unknown"


def test_an_accounts_page_has_the_alert_in_which_it_left(database, client):
    store(database, make_alert("in"), make_alert("out", members="ab", kind="shrank", left=["c"]))
    shown = text_of(client.get("/account?id=c"))
    assert "Left Summary of out" in shown and "Member Summary of in" in shown


def test_a_company_has_its_accounts_and_cases_and_an_instrument_its_cases(database, client):
    store(
        database,
        make_alert("theirs", members=["f001", "x"], instruments=["600519"]),
        make_alert("other", "g2", "yz", instruments=["000858"]),
        accounts=[(f"f{number:03}", "", "华夏基金") for number in range(130)],
    )
    assert "华夏基金 130 accounts" in text_of(client.get("/search?q=华夏"))
    assert "Instruments 600519" in text_of(client.get("/search?q=600519.SH"))
    company, instrument = map(
        text_of, map(client.get, ("/company?name=华夏基金", "/instrument?id=600519"))
    )
    for shown in (company, instrument):
        assert "Summary of theirs" in shown and "Summary of other" not in shown
    assert "f001 华夏基金 1" in company
    for path in ("/company?name=华夏基金&page=2", "/search?q=华夏&page=2"):
        assert "f129" in text_of(client.get(path))


def test_an_earlier_time_or_an_unknown_parameter_is_refused(database, client):
    store(database, make_alert("a1"))
    for path in (
        *("/api/v1/account?id=a&", "/api/v1/compare?account=a&account=b&", "/api/v1/alerts?"),
        *("/api/v1/groups/g1?", "/api/v1/alerts/a1?", "/api/v1/cases/c1?", "/account?id=a&", "/?"),
    ):
        answer = client.get(f"{path}as_of=2024-01-01")
        assert (answer.status_code, "--until" in answer.text) == (422, True)
        if path.startswith("/api"):
            assert client.get(f"{path}when=1").json()["error"].startswith("when: unknown parameter")
