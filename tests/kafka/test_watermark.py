import random

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.messages import START, flatten, many, one, outline, portfolio
from harness.topics import encode
from ringwatch.bars import DAY, Bars
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.holdings.messages import HoldingsDecoder
from ringwatch.feeds.returns.messages import ReturnsDecoder
from ringwatch.feeds.returns.window import ReturnsWindow
from ringwatch.feeds.steps import BarClosed, Progress, Rejected
from ringwatch.sources.kafka.delivery import Delivery
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer
from ringwatch.sources.kafka.watermark import Patience, Watermark, advance

QUIET, INCOMPLETE = 5, 60
TODAY = 2000


class Rig:
    """A watermark over partitions that are lists, on a clock that the test moves."""

    def __init__(self, partitions, feed="returns"):
        self.feed, self.now, self.steps = feed, 0, []
        self.logs = [[] for _ in range(partitions)]
        self.restart()

    def restart(self):
        stored, closed = {}, None
        for step in self.steps:
            if isinstance(step, Progress):
                stored |= {number: position for (_, number), position in step.offsets.items()}
            elif isinstance(step, BarClosed):
                closed = step.bar
        delivery = Delivery(self.feed, self.feed, lambda batch: {})
        timing = (ReturnsWindow if self.feed == "returns" else HoldingsBook).timing
        patience = Patience(QUIET, INCOMPLETE, 0.9)
        self.watermark = Watermark(delivery, timing, DAY, patience, stored, closed)
        self.watermark.reachable_since = self.now
        for number in range(len(self.logs)):
            self.watermark.buffers.setdefault(number, PartitionBuffer("id", 0))
        returns = self.feed == "returns"
        self.decoder = ReturnsDecoder(Bars(), 100) if returns else HoldingsDecoder(Bars())

    def write(self, number, *values):
        """Text stands for a tombstone with that key."""
        log = self.logs[number]
        for value in values:
            parts = (value.encode(), None) if isinstance(value, str) else (None, encode(value))
            log.append((len(log), *parts))

    def confirm(self):
        for number, buffer in self.watermark.buffers.items():
            buffer.confirm(len(self.logs[number]), self.now)

    def fetch(self, number, count=1000):
        buffer = self.watermark.buffers[number]
        records = self.logs[number][buffer.read : buffer.read + count]
        buffer.add(self.decoder.decode(records, START + TODAY * DAY), self.now)

    def advance(self):
        before = len(self.steps)
        while steps := advance([self.watermark]):
            self.steps += steps
        return outline(self.steps[before:])

    def wait(self, seconds):
        self.now += seconds
        self.confirm()
        return self.advance()

    def send(self, number, *values):
        self.write(number, *values)
        self.fetch(number)
        return self.advance()


def test_the_slowest_partition_sets_the_pace():
    rig = Rig(2)
    assert rig.send(0, one(0, "a"), one(1, "a"), one(2, "a")) == ""
    assert rig.send(1, one(0, "b"), one(0, "c")) == "a0 b0 c0"
    assert rig.send(1, one(1, "b")) == "|0 a1 b1"
    assert rig.watermark.ahead(rig.watermark.buffers[0])
    assert not rig.watermark.ahead(rig.watermark.buffers[1])


def test_quiet_closes_a_bar_only_once_the_broker_confirms_it():
    rig = Rig(1)
    rig.send(0, one(0, "a"), one(0, "b"))
    assert rig.wait(QUIET - 1) == ""
    rig.now += 1000
    assert rig.advance() == ""
    assert not rig.watermark.idle
    assert rig.wait(0) == "|0"
    assert rig.watermark.idle


def test_silence_during_an_outage_does_not_count():
    rig = Rig(1)
    rig.send(0, many(0, "a"), many(0, "b"))
    rig.watermark.reachable_since = 100
    assert rig.wait(100) == ""
    assert rig.wait(QUIET) == "|0"


def test_a_partition_with_unread_records_is_never_quiet():
    rig = Rig(2)
    rig.send(0, one(0, "a"), one(1, "a"))
    rig.write(1, one(0, "b"))
    assert rig.wait(1000) + rig.wait(1000) == ""


def test_a_long_silent_partition_gets_time_to_join_a_burst():
    rig = Rig(2)
    rig.wait(1000)
    assert rig.send(0, one(0, "a"), one(1, "a")) + rig.wait(1) == ""
    assert rig.send(1, one(0, "b"), one(1, "b")) == "a0 b0 |0 a1 b1"


def test_a_backlog_waits_for_an_empty_partition_only_once():
    rig = Rig(2)
    rig.write(0, *(one(day, "a") for day in range(4)))
    rig.confirm()
    rig.fetch(0, 2)
    assert rig.wait(QUIET) == "a0 |0 a1"
    rig.fetch(0)
    assert rig.advance() == "|1 a2 |2 a3 |3"


def test_a_bar_that_is_far_from_complete_waits_longer():
    rig = Rig(1)
    rig.send(0, many(0, "abcd"), many(1, "ab"))
    assert rig.wait(QUIET) == ""
    assert rig.send(0, many(1, "cd")) + rig.wait(QUIET) == "c1 d1|1"
    rig.send(0, many(2, "a"))
    rig.restart()
    assert rig.wait(INCOMPLETE - 1) == ""
    assert rig.wait(1) == "|2"


def test_a_trickle_of_rubbish_holds_no_bar_open():
    rig = Rig(1)
    rig.send(0, one(0, "a"), one(0, "b"))
    for _ in range(QUIET):
        rig.send(0, b"rubbish")
        last = rig.wait(1)
    assert last == "|0"


def test_late_returns_wait_for_the_next_bar():
    rig = Rig(1)
    assert rig.send(0, one(0, "a"), one(1, "a"), one(0, "b")) == "a0 |0 a1 b0"
    assert rig.wait(QUIET) == "|1"
    assert rig.send(0, one(1, "b")) + rig.wait(1000) == "b1"


def test_late_holdings_close_the_bar_again_as_does_a_restart():
    rig = Rig(1, "holdings")
    rig.send(0, portfolio(5, "a", x=1))
    assert rig.wait(QUIET) == "a5 |5"
    assert rig.send(0, portfolio(2, "b", x=1)) == "b2"
    assert rig.wait(QUIET) + rig.wait(1000) == "|5"
    rig.restart()
    assert rig.wait(QUIET) + rig.wait(1000) == "|5"


def test_a_tombstone_takes_its_partitions_time():
    rig = Rig(2, "holdings")
    rig.send(0, "unheard-of", portfolio(1, "a", x=1), portfolio(3, "b", x=1))
    rig.send(1, portfolio(9, "c", x=1), portfolio(9, "d", x=1))
    assert rig.wait(1000) == "|3 c9 d9 |9"
    rig.restart()
    rig.send(0, "a")
    assert flatten(rig.steps)[-1] == ("held", 3, "a", {})


def test_a_lone_jump_is_rejected_when_the_partition_carries_on():
    rig = Rig(1)
    days = [0, 1, 900, 1, 2]
    assert rig.send(0, *(one(day, "a") for day in days)) == "a0 |0 a1 x a1 |1 a2"
    (reject,) = (step for step in rig.steps if isinstance(step, Rejected))
    assert "2022-06-19 is far ahead" in reject.reason


def test_a_single_value_a_month_ahead_is_a_slip_only_if_the_partition_carries_on():
    for after, expected in (0, "x b0"), (30, "|0 a30 b30"):
        rig = Rig(1)
        rig.send(0, *(one(0, account) for account in "abcdefghij"))
        assert rig.send(0, one(30, "a"), one(after, "b")) == expected


def test_a_wrong_first_record_does_not_set_the_time():
    assert Rig(1).send(0, *(one(day, "a") for day in [900, 0, 0, 0])) == "x a0 a0 a0"


def test_a_real_gap_is_crossed():
    rig = Rig(1)
    days = [0, 1, 900, 901]
    assert rig.send(0, *(one(day, "a") for day in days)) == "a0 |0 a1 |1 a900 |900 a901"
    assert Rig(1, "holdings").send(0, *(portfolio(d, "a") for d in [0, 365, 0])) == "a0 |0 a365 a0"


def test_a_lone_jump_at_the_end_waits_for_the_next_record():
    rig = Rig(1)
    rig.send(0, many(0, "abc"), many(1, "abc"), one(900, "a"))
    assert rig.wait(1000) == "|1"
    assert rig.watermark.idle
    assert list(rig.watermark.doubted()) == [0]
    rig.restart()
    assert rig.send(0, many(2, "abc")) == "x a2 b2 c2"


def test_a_whole_bar_after_a_gap_needs_no_witness():
    rig = Rig(1)
    rig.send(0, many(0, "ab"), many(1, "ab"), many(900, "ab"))
    assert rig.wait(QUIET) == "|1 a900 b900 |900"


def test_a_short_jump_past_the_wall_clock_is_doubted_too():
    days = [TODAY - 1, TODAY, TODAY + 2, TODAY]
    assert Rig(1).send(0, *(one(day, "a") for day in days)).endswith(f"x a{TODAY}")


def together(*rigs, wait=0):
    steps = []
    for rig in rigs:
        rig.now += wait
        rig.confirm()
    while more := advance([rig.watermark for rig in rigs]):
        steps += more
    return outline(steps)


def test_feeds_in_a_backlog_move_through_time_together():
    returns, holdings = Rig(1), Rig(1, "holdings")
    returns.write(0, *(one(day, "r") for day in range(4)))
    holdings.write(0, portfolio(1, "h", x=1), portfolio(3, "h", x=2))
    returns.fetch(0)
    assert together(returns, holdings, wait=1000) == ""
    holdings.fetch(0)
    assert together(returns, holdings) == "r0 |0 r1 h1 |1 |1 r2 |2 r3 h3"
    assert together(returns, holdings, wait=QUIET) == "|3 |3"


def test_an_idle_feed_holds_another_back_only_for_a_moment():
    returns, holdings = Rig(1), Rig(1, "holdings")
    returns.write(0, one(0, "r"), one(1, "r"))
    returns.fetch(0)
    assert together(returns, holdings, wait=QUIET - 1) == ""
    assert together(returns, holdings, wait=1) == "r0 |0 r1 |1"


def catch_up(feed, logs, rng=None):
    """What each run sees, with fetches, batches and kills in any order that `rng` picks."""
    rig = Rig(len(logs), feed)
    for number, log in enumerate(logs):
        rig.write(number, *log)
    rig.confirm()
    kills = 4
    while not rig.watermark.idle:
        for number in range(len(logs)):
            rig.fetch(number, rng.choice([0, 0, 1, 2, 5]) if rng else 1000)
        rig.now += rng.choice([0, 1, 30]) if rng else 30
        rig.confirm()
        committed = len(rig.steps)
        rig.steps += advance([rig.watermark])
        if rng and kills and rng.random() < 0.2:
            kills -= 1
            if rng.random() < 0.5:
                del rig.steps[committed:]
            rig.restart()
    runs, events = [], []
    for event in flatten(rig.steps):
        if event[0] != "close":
            events.append(event)
        elif events:  # the engine ignores a second close with nothing new
            # Sorted by account alone, so that the order of its corrections still counts.
            runs.append((event, sorted(events, key=lambda e: repr(e[2:3] or e))))
            events = []
    return runs, sorted(map(repr, events))


STEP = st.sampled_from([0, 0, 0, 0, 1, 1, 3, -1, -2, 500, -500])


@settings(max_examples=150)
@given(
    st.sampled_from(["returns", "holdings"]),
    st.lists(st.lists(st.tuples(STEP, st.integers(0, 9)), max_size=12), min_size=1, max_size=4),
    st.integers(),
)
def test_fetch_order_batch_size_and_restarts_change_nothing(feed, plans, seed):
    logs = []
    for number, plan in enumerate(plans):
        day, log = 0, []
        for index, (step, kind) in enumerate(plan):
            day, account = day + step, f"{number}.{kind % 2}"
            good = (
                one(day, account, index) if feed == "returns" else portfolio(day, account, x=index)
            )
            log.append(
                {0: b"rubbish", 1: account, 2: many(day, [account, f"{number}"])}.get(kind, good)
            )
        logs.append(log)
    assert catch_up(feed, logs, random.Random(seed)) == catch_up(feed, logs)


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 1, 3]), st.integers(0, 9)), max_size=40),
    st.integers(2, 6),
    st.integers(),
)
def test_the_number_of_partitions_changes_nothing(plan, count, seed):
    day, messages = 0, []
    for index, (step, account) in enumerate(plan):
        day += step
        messages.append((account, one(day, str(account), index)))
    spread = [[m for account, m in messages if account % count == n] for n in range(count)]
    together = [[message for _, message in messages]]
    assert catch_up("returns", spread, random.Random(seed)) == catch_up("returns", together)
