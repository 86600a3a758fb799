"""Kafka messages by day number, and steps in a form that is easy to compare."""

from ringwatch.bars import DAY, Bars, format_short, format_time
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import BarClosed, Rejected
from ringwatch.feeds.trades.batch import TradeBatch

START = Bars().parse("2020-01-01").bar


def date(day):
    return format_short(START + day * DAY)


def day_of(time):
    return (time - START) // DAY


def one(day, account, value=0.01):
    return {"time": date(day), "account": account, "return": value}


def many(day, accounts, value=0.01):
    return {"time": date(day), "returns": dict.fromkeys(accounts, value)}


def portfolio(day, account, **positions):
    return {"time": date(day), "account": account, "positions": positions}


def trade(day, account, hour=0, **fields):
    time = format_time(START + day * DAY + round(hour * 3_600_000))
    return {"time": time, "account": account, "instrument": "x", "quantity": 1} | fields


def flatten(steps):
    """A tuple for each value, update, reject and close, however they were batched."""
    events = []
    for step in steps:
        if isinstance(step, ReturnBatch):
            pairs = zip(step.codes, step.values.tolist(), strict=True)
            events += [("return", day_of(step.bar), step.accounts[c], v) for c, v in pairs]
        elif isinstance(step, HoldingsBatch):
            events += [("held", day_of(u.time), u.account, u.positions) for u in step.updates]
        elif isinstance(step, TradeBatch):
            pairs = zip(step.codes, step.quantities.tolist(), strict=True)
            events += [("trade", day_of(step.bar), step.accounts[c], q) for c, q in pairs]
        elif isinstance(step, Rejected):
            events.append(("reject", step.value))
        elif isinstance(step, BarClosed):
            events.append(("close", day_of(step.bar)))
    return events


def outline(steps):
    """Such as `a0 b0 |0 a1`: accounts with their days, closes, and `x` for a reject."""
    words = {"close": "|{0}", "reject": "x"}
    return " ".join(words.get(kind, "{1}{0}").format(*rest) for kind, *rest in flatten(steps))
