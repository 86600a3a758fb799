"""A JSON Lines file of messages means what the topic means."""

import json
import random
from pkgutil import resolve_name

import pytest

from ringwatch.catalog import FEEDS
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.settings.root import Settings
from ringwatch.sources.files.history import read_history
from tests.support.files import read, read_trades, refusal, write

DAY = "2024-01-15"
NOW = 1_800_000_000_000
TIMES = [DAY, "2024-01-16", "2024-01-16T23:30:00-05:00", "2024-01-17 09:00:00", 1705363200000]
ODD = [None, "1", "", " ", [], {}, True, float("nan"), 1e300, -1, 10**400, "\ud800", "x" * 300]


def lines(folder, messages, name="data.jsonl"):
    return write(folder, "\n".join(map(json.dumps, messages)), name)


def make_message(feed, chance):
    """One of the topic's forms. Now and then a part is something that does not belong there."""

    def pick(*usual):
        return chance.choice(ODD if chance.random() < 0.01 else usual)

    def account():
        return pick("A", " A ", "000001", "Total", "N/A")

    def trade():
        optional = {"side": pick("sell", None), "price": pick(1.5, None), "id": pick("a", 7, None)}
        return {
            "account": account(),
            "instrument": pick("X", "Y "),
            "quantity": pick(3, -4),
        } | optional

    names = chance.sample(["X", " Y", "Cash", "000000000", "Total"], chance.randrange(4))
    forms = {
        "returns": [
            {"account": account(), "return": pick(0.01, -0.02)},
            {"returns": {name: pick(0.01, -0.02) for name in names}},
        ],
        "holdings": [
            {"account": account(), "instrument": pick("X", "Y "), "weight": pick(0, 2, -99)},
            {"account": account(), "positions": {name: pick(1, 2) for name in names}},
        ],
        "trades": [trade(), {"trades": [trade() for _ in names]}],
    }
    return {"time": pick(*TIMES)} | chance.choice(forms[feed])


def items(batch):
    if isinstance(batch, HoldingsBatch):
        return [(batch.bar, *update) for update in batch.updates]
    columns = [batch.times.tolist(), [batch.accounts[code] for code in batch.codes]]
    if isinstance(batch, ReturnBatch):
        columns += [batch.values.tolist()]
    else:
        columns += [[batch.instruments[code] for code in batch.instrument_codes]]
        columns += [batch.quantities.tolist(), map(str, batch.prices)]
        columns += [batch.ids or [None] * batch.size]
    return [(batch.bar, *item) for item in zip(*columns, strict=True)]


def outcome(feed, batches):
    """What is left when the batches are applied in their order, bar by bar."""
    found = [item for batch in batches for item in items(batch)]
    if feed == "trades":
        last = {(item[2], item[-1]): item for item in found}
        found = [item for item in found if item[-1] is None or last[item[2], item[-1]] is item]
    return sorted(found, key=lambda item: item[0])


@pytest.mark.parametrize("feed", ["returns", "holdings", "trades"])
@pytest.mark.parametrize("seed", range(8))
def test_a_topic_and_its_files_agree(tmp_path, feed, seed):
    chance = random.Random(seed)
    settings = Settings(**chance.choice([{}, {"bar": "1h"}, {"timezone": "Asia/Tokyo"}]))
    messages = [make_message(feed, chance) for _ in range(240)]
    decoder = resolve_name(FEEDS[feed].decoder)(settings.bars)
    decoded = [decoder.decode([(0, None, json.dumps(m).encode())], NOW)[0] for m in messages]
    files = lines(tmp_path, messages[:120], "1.jsonl"), lines(tmp_path, messages[120:], "2.jsonl")
    history = read_history(settings, **{feed: files})
    batches = list(history.batches())
    assert outcome(feed, batches) == outcome(feed, [each.batch for each in decoded if each.batch])
    assert len({batch.bar for batch in batches}) == len(batches) == len(history)


def test_one_position_is_an_edit_and_a_bad_weight_rejects_its_portfolio(tmp_path):
    path = lines(
        tmp_path,
        [
            {"time": DAY, "account": "A ", "positions": {"X": 1, " Y": 2}},
            {"time": "2024-01-16", "account": "A", "instrument": "X", "weight": 0},
            {"time": "2024-01-17", "account": "A", "positions": {"X": 1, "Y": "2"}},
        ],
    )
    history = read_history(Settings(), holdings=[path])
    updates = [update[1:] for batch in history.batches() for update in batch.updates]
    assert updates == [("A", {"X": 1, "Y": 2}, True), ("A", {"X": 0}, False)]
    assert "data.jsonl line 3 (the portfolio has bad positions" in "".join(history.summary)
    assert len(read_history(Settings(), holdings=[path], until=DAY)) == 1


def test_records_that_a_topic_would_misread_are_a_table(tmp_path):
    trade = {"time": DAY, "account": "A", "instrument": "X", "quantity": 1}
    cancelled = trade | {"quantity": 2, "status": "cancelled"}
    assert len(read_trades(lines(tmp_path, [trade, cancelled]))) == 1
    mixed = lines(tmp_path, [trade | {"side": side} for side in ["buy"] + ["short"] * 5])
    assert "--layout long" in refusal("trades", mixed)
    assert len(read_trades(mixed, layout="long")) == 6
    percent = lines(tmp_path, [{"time": DAY, "returns": {str(n): n - 4.5 for n in range(9)}}])
    assert "--units percent" in refusal("returns", percent)
    assert read("returns", percent, units="percent")[DAY, "5"] == 0.005


def test_messages_come_after_the_tables_of_their_bar(tmp_path):
    write(tmp_path, f"time,A,B\n{DAY},0.01,0.02\n", "b.csv")
    lines(tmp_path, [{"time": DAY, "returns": {"C": 0.03, "A": 0.04}}], "a.jsonl")
    (batch,) = read_history(Settings(), [tmp_path]).batches()
    assert [item[2:] for item in items(batch)] == [
        ("A", 0.01),
        ("B", 0.02),
        ("C", 0.03),
        ("A", 0.04),
    ]


def flat(folder, first, second, name="data.jsonl"):
    """Twenty accounts with the first positions, of which A has the second a day later."""
    rows = [(DAY, account, *pair) for account in "ABCDEFGHIJKLMNOPQRST" for pair in first]
    rows += [("2024-01-16", "A", *pair) for pair in second]
    fields = "time", "account", "instrument", "weight"
    return lines(folder, [dict(zip(fields, row, strict=True)) for row in rows], name)


def last_update(*paths, **files):
    *_, batch = read_history(Settings(files=files), holdings=paths).batches()
    return batch.updates[-1].positions, batch.updates[-1].whole


def test_flat_holdings_that_show_their_meaning(tmp_path):
    first = [("X", 60), ("Y", 40)]
    assert last_update(flat(tmp_path, first, [("X", 70), ("Z", 30)])) == ({"X": 70, "Z": 30}, True)
    assert last_update(flat(tmp_path, first, [("X", 0)])) == ({"X": 0}, False)
    assert last_update(flat(tmp_path, first, [("X", 0), ("Z", 60)])) == ({"Z": 60}, False)
    nothing_left_out = [("X", 7), ("Y", 0), ("Cash", 2)]
    assert last_update(flat(tmp_path, first, nothing_left_out)) == ({"X": 7}, True)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ([("X", 7)], "'A' has no record of 'Y' on 2024-01-16"),
        ([("X", 0), ("W", 5), ("Z", 7)], "no record of 'Y'"),
        ([("Y", 1), ("X", 2), ("X", 7)], "an instrument twice"),
    ],
)
def test_flat_holdings_that_could_mean_either_are_asked(tmp_path, second, cause):
    path = flat(tmp_path, [("X", 60), ("Y", 40)], second)
    message = refusal("holdings", path)
    assert all(part in message for part in (cause, "--layout long", "--layout messages"))
    assert last_update(path, layout="long")[1]
    assert last_update(path, layout="messages") == (dict(second[-1:]), False)


def test_flat_holdings_are_judged_across_files(tmp_path):
    first, second = (
        flat(tmp_path, [("X", 6), ("Y", 4)], []),
        flat(tmp_path, [], [("X", 7)], "2.json"),
    )
    assert "no record of 'Y'" in refusal("holdings", first, second)
    table = write(tmp_path, f"time,fund,instrument,weight\n{DAY},A,X,6\n{DAY},A,Y,4\n")
    assert "--layout" in refusal("holdings", table, second)
    # Options that are meant for other files do not make a table of messages.
    closing = flat(tmp_path, [], [("X", 0)])
    options = {"units": "percent", "layout": "wide", "columns": {"account": "fund"}}
    assert last_update(table, closing, **options) == ({"X": 0}, False)


def test_flat_returns_are_checked_as_a_table(tmp_path):
    cells = [0.01, None, None, None, None, -0.9999, "0.02"]
    records = [{"time": DAY, "account": f"A{n}", "return": cell} for n, cell in enumerate(cells)]
    assert read("returns", lines(tmp_path, records)) == {(DAY, "A0"): 0.01, (DAY, "A6"): 0.02}
