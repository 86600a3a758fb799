import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.messages import START, date, flatten, many, one, outline, portfolio
from harness.topics import encode
from ringwatch.bars import DAY, Bars, Stamp
from ringwatch.feeds.holdings.batch import HoldingsUpdate
from ringwatch.feeds.holdings.messages import HoldingsDecoder
from ringwatch.feeds.returns.messages import ReturnsDecoder
from ringwatch.feeds.steps import Rejected
from ringwatch.limits import MAX_MESSAGE_BYTES, MAX_POSITIONS
from ringwatch.sources.kafka.delivery import Delivery
from ringwatch.sources.kafka.publishing import write_time

NOW = START + 1000 * DAY
DAILY = Bars()


def decode(feed, values, bars=DAILY):
    decoder = ReturnsDecoder(bars, 1000) if feed == "returns" else HoldingsDecoder(bars)
    records = [(offset, None, encode(value)) for offset, value in enumerate(values)]
    return decoder.decode(records, NOW)


def steps(feed, values, refuse=lambda batch: {}, **options):
    delivery = Delivery(feed, "t", refuse, lambda batch: 0)
    return [
        step for decoded in decode(feed, values, **options) for step in delivery.deliver(decoded, 3)
    ]


def test_a_run_of_single_values_is_one_batch():
    found = steps("returns", [one(0, "001", 0.5), one(0, "b", 1), one(1, "b"), many(1, "cd")])
    assert [len(batch.values) for batch in found] == [2, 1, 2]
    assert flatten(found)[:2] == [("return", 0, "001", 0.5), ("return", 0, "b", 1.0)]
    assert outline(found[1:]) == "b1 c1 d1"


def test_bulk_and_one_by_one_decoding_agree():
    plain = [one(0, "a", 1), one(0, "b") | {"time": START + 7}, one(2, "a", -0.5), one(0, "c")]
    annotated = [message | {"source": "desk"} for message in plain]
    bulk, singly = steps("returns", plain), steps("returns", annotated)
    assert flatten(bulk) == flatten(singly)
    assert [b.times.tolist() for b in bulk] == [b.times.tolist() for b in singly]
    assert bulk[0].times.tolist() == [START, START + 7]


def test_bars_that_list_other_accounts_are_not_confused():
    lists = ["abc", "abc", "acb", "ab", "", "abd", "ba", "abc"]
    found = steps("returns", [many(0, accounts) for accounts in lists])
    assert "".join(account for _, _, account, _ in flatten(found)) == "".join(lists)


def test_holdings_come_whole_or_one_position_at_a_time():
    position = {"time": date(0), "account": "a", "instrument": "y", "weight": 0, "extra": [1]}
    (batch,) = steps("holdings", [portfolio(0, "a", x=6, y=-2.5), position, portfolio(0, "b")])
    assert batch.updates == [
        HoldingsUpdate(START, "a", {"x": 6, "y": -2.5}, True),
        HoldingsUpdate(START, "a", {"y": 0}, False),
        HoldingsUpdate(START, "b", {}, True),
    ]


@pytest.mark.parametrize(
    ("written", "offset"),
    [("2020-01-01T00:00+08:00", -8 * 3_600_000), (START + 5, 5), (float(START), 0)],
)
def test_every_form_of_time_finds_its_bar(written, offset):
    (batch,) = steps("returns", [one(0, "a") | {"time": written}])
    assert (batch.bar, batch.times.tolist()) == (START, [START + offset])


def raw(number):
    return b'{"time": "2020-01-01", "account": "b", "return": %s}' % number


BAD_RETURNS = [
    (b"", "not JSON"),
    (b"time,account,return", "not JSON"),
    (b'{"account": "\xff"}', "not JSON"),
    (b"[" * 100_000, "not JSON"),
    (b"[1, 2]", "not a JSON object"),
    (None, "tombstone"),
    (raw(b"NaN"), "not nan"),
    (raw(b"1e999"), "not inf"),
    (raw(b"9" * 400), "return must be a number"),
    (raw(b"1e7"), "return must be a number"),
    (raw(b'"0.01"'), "return must be a number"),
    (raw(b"true"), "return must be a number"),
    (raw(b"null"), "return must be a number"),
    (one(0, ""), "account is empty"),
    (one(0, " "), "account is empty"),
    (one(0, 17), "account must be text"),
    (one(0, ["b"]), "account must be text"),
    (one(0, "b" * 257), "over 256 characters"),
    (one(0, "\ud800"), "not valid Unicode"),
    (one(0, "b") | {"time": "2999-01-01"}, "in the future"),
    (one(0, "b") | {"time": START // 1000}, "not in epoch milliseconds"),
    (one(0, "b") | {"time": START * 1000}, "not in epoch milliseconds"),
    (one(0, "b") | {"time": "01/02/2020"}, "not a date"),
    (one(0, "b") | {"time": None}, "neither text nor epoch milliseconds"),
    ({"account": "b", "return": 0.1}, "'time' is missing"),
    ({"time": date(0), "account": "b"}, "'return' is missing"),
    (one(0, "b") | many(0, "c"), "not both"),
    ({"time": date(0), "returns": [0.1]}, "returns must be an object"),
    (many(5, "b", "x"), "1 of 1 values"),
]
BAD_HOLDINGS = [
    (portfolio(0, "b", x=1, y=float("nan")), "'y': weight must be a number"),
    (portfolio(0, "b", **{"": 1}), "instrument is empty"),
    (portfolio(0, "b", **dict.fromkeys(map(str, range(MAX_POSITIONS + 1)), 1)), "over 100,000"),
    (portfolio(0, "b") | {"positions": None}, "positions must be an object"),
    (portfolio(0, "b") | {"instrument": "x", "weight": 1}, "not both"),
    ({"time": date(0), "account": "b", "instrument": "x"}, "'weight' is missing"),
    ({"time": date(0), "account": "b", "instrument": 7, "weight": 1}, "instrument must be text"),
    (one(0, "b"), "'positions' is missing"),
    (None, "tombstone's key is empty"),
]
BAD = [("returns", *bad) for bad in BAD_RETURNS] + [("holdings", *bad) for bad in BAD_HOLDINGS]


@pytest.mark.parametrize(("feed", "bad", "reason"), BAD, ids=[reason for *_, reason in BAD])
def test_a_bad_record_is_rejected_and_changes_nothing_else(feed, bad, reason):
    good = one if feed == "returns" else portfolio
    found = steps(feed, [good(0, "a"), bad, good(0, "c")])
    assert outline(found) == "a0 x c0"
    assert found[1] == Rejected(feed, "t", 3, 1, found[1].reason, None, encode(bad))
    assert reason in found[1].reason
    assert len(found[1].reason.encode()) < 200


@pytest.mark.parametrize("bad", [b"NaN", b"1e999", b"-1e7", b'"0.1"', b"null", b"true", b"{}"])
def test_one_bad_value_in_a_bar_keeps_the_rest(bad):
    message = b'{"time": "2020-01-01", "returns": {"a": 0.5, "b": %s, "": 0.1, "c": -1}}' % bad
    found = steps("returns", [message])
    assert flatten(found) == [("return", 0, "a", 0.5), ("return", 0, "c", -1), ("reject", message)]
    assert found[1].reason.startswith("2 of 4 values: 'b': return must be")


def test_an_oversized_message_is_refused_unread():
    (reject,) = steps("returns", [encode(one(0, "a")).ljust(MAX_MESSAGE_BYTES + 1)])
    assert "over 16,777,216" in reject.reason
    assert len(reject.value) == 4096


def test_accounts_beyond_the_limit_are_rejected():
    def refuse(batch):
        return {item: "z" for item, code in enumerate(batch.codes) if batch.accounts[code] == "z"}

    found = steps("returns", [many(0, "azb"), one(1, "a"), one(1, "z"), many(1, "z")], refuse)
    assert outline(found) == "a0 b0 x a1 x x"
    assert [step.offset for step in found if isinstance(step, Rejected)] == [0, 2, 3]
    assert found[1].reason == "returns.max_accounts is reached, so there is no room for 'z'"
    assert outline(steps("holdings", [portfolio(0, "z"), portfolio(0, "a")], refuse)) == "a0 x"


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(date(0)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
FIELDS = dict.fromkeys(["account", "return", "returns", "positions", "instrument", "weight"])
MESSAGES = st.fixed_dictionaries(
    {"time": st.just(date(0)) | ANYTHING}, optional=dict.fromkeys(FIELDS, ANYTHING)
)


@given(st.lists(MESSAGES.map(json.dumps).map(str.encode) | st.binary(), max_size=4))
def test_any_bytes_decode_and_every_record_is_accounted_for(values):
    for feed in ("returns", "holdings"):
        found = decode(feed, values)
        assert [r[0] for decoded in found for r in decoded.records] == list(range(len(values)))
        assert all(decoded.flaw.encode().decode() == decoded.flaw for decoded in found)


BARS = st.builds(
    Bars,
    st.sampled_from([250, 60_000, 5_400_000, DAY, 7 * DAY]),
    st.sampled_from([None, ZoneInfo("Asia/Kathmandu"), ZoneInfo("America/New_York")]),
)


@given(BARS, st.integers(0, 900 * DAY), st.lists(st.integers(0, 200_000), max_size=20))
def test_epoch_times_share_look_ups_and_still_land_in_their_own_bars(bars, start, later):
    times = [START + start - start % 900_000 - 100_000 + by for by in later]
    found = steps("returns", [one(0, "a") | {"time": time} for time in times], bars=bars)
    stamps = [Stamp(batch.bar, time) for batch in found for time in batch.times.tolist()]
    assert stamps == [bars.parse(time) for time in times]


@given(BARS, st.datetimes().filter(lambda d: 1901 < d.year < 9000), st.integers(-1439, 1439))
def test_publish_writes_a_time_that_reads_back_the_same(bars, moment, offset):
    zone = f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"
    for written in (moment.isoformat() + zone, moment.isoformat(), moment.date().isoformat()):
        stamp = bars.parse(written)
        assert bars.parse(write_time(stamp, bars)) == stamp
