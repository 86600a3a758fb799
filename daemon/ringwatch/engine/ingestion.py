"""Applies steps to the feeds, and cuts checkpoints: all that a commit and its runs need."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from ringwatch.bars import Bars, format_short, to_datetime
from ringwatch.catalog import FEEDS
from ringwatch.errors import UserError
from ringwatch.feeds.account_limit import AccountLimit
from ringwatch.feeds.feed import Feed, View
from ringwatch.feeds.steps import BarClosed, Batch, Partition, PartitionOffset, Rejected, Step
from ringwatch.reference import Reference
from ringwatch.settings.root import Settings
from ringwatch.store.state_store import FeedChanges, FeedClock, StoredState


@dataclass(frozen=True)
class Market:
    """The feeds at one moment."""

    views: Mapping[str, View[Any]]  # of those that have data
    closed: Mapping[str, int]  # the newest closed bar of those that have one
    reference: Reference

    def time(self, feeds: Sequence[str]) -> int | None:
        """The newest closed bar with data, among these feeds."""
        ready = (feed for feed in feeds if feed in self.views and feed in self.closed)
        return max((min(self.views[f].newest, self.closed[f]) for f in ready), default=None)

    def until(self, instant: int, bars: Bars) -> "Market":
        """The market with only the bars that had ended by then."""
        last = bars.place(to_datetime(instant + 1)).bar - bars.length
        for feed, view in self.views.items():
            if not view.reaches_back_to(last):
                raise UserError(
                    f"the state keeps only the latest {feed}, so it cannot go back to "
                    f"{format_short(last)}: give the files instead"
                )
        closed = {feed: view.snapshot(last) for feed, view in self.views.items()}
        return replace(self, closed={feed: s.time for feed, s in closed.items() if s})


@dataclass(frozen=True)
class Checkpoint:
    changes: FeedChanges
    # For each feed that has just closed a bar, the oldest bar that has had new records.
    closed_from: Mapping[str, int]
    market: Market | None  # None if none has


class Ingestion:
    """One thread calls it. Checkpoints must be processed in the order in which they are cut."""

    def __init__(self, settings: Settings, stored: StoredState, *, durable: bool) -> None:
        self._durable, self._indexes = durable, stored.indexes
        self.feeds: dict[str, Feed[Any]] = {}
        self._limits: dict[str, AccountLimit] = {}
        for name, entry in FEEDS.items():
            own = getattr(settings, name)
            feed = resolve_name(entry.state)(own, settings.bars, self._indexes, stored.data(name))
            feed.closed = stored.clocks.get(name, FeedClock()).closed
            self.feeds[name] = feed
            self._limits[name] = AccountLimit(feed.accounts, own.max_accounts)
        for index in self._indexes:
            index.release_unused()
        self.reference = self._saved_reference = stored.reference
        # Items by feed and by outcome: applied, late, outdated or rejected.
        self.tally: Counter[tuple[str, str]] = Counter()
        self._offsets: dict[Partition, PartitionOffset] = {}
        self._memory: dict[str, str] = {}
        self._cuts: list[bytes] = []
        self._rejects: list[Rejected] = []
        self._changed_from = {
            name: bar for name, (_, bar) in stored.clocks.items() if bar is not None
        }
        self._closed_from: dict[str, int] = {}

    def refuse(self, batch: Batch) -> dict[int, str]:
        """The accounts past the feed's limit, by item. The rest must be in the next `apply`."""
        return self._limits[batch.feed].refuse(batch)

    def repeats(self, batch: Batch) -> int:
        return self.feeds[batch.feed].repeats(batch)

    def apply(self, steps: Sequence[Step]) -> Iterator[Checkpoint]:
        """Yield a checkpoint after each bar's closes."""
        for step, following in zip(steps, (*steps[1:], None), strict=False):
            if isinstance(step, Batch):
                self._add(step)
            elif isinstance(step, Rejected):
                self._rejects.append(step)
                self.tally[step.feed, "rejected"] += 1
            elif isinstance(step, BarClosed):
                self._close(step)
                if not isinstance(following, BarClosed):
                    yield self.checkpoint()
            else:
                self._offsets |= step.offsets
                self._memory |= step.memory
                self._cuts += [step.cut] if step.cut else []
        for limit in self._limits.values():
            limit.end_reservations()

    def load(self, batch: Batch) -> None:
        """Take in a whole bar of history, holding no more of it than the feed's window does."""
        self._add(batch)
        self._close(BarClosed(batch.feed, batch.bar))
        if not self._durable:
            self.feeds[batch.feed].forget_changes()

    def checkpoint(self) -> Checkpoint:
        data = {}
        for name, feed in self.feeds.items():
            if self._durable:
                data[name] = feed.take_changes()
            else:
                feed.forget_changes()
        ids = {kind: index.take_changes() for kind, index in self._indexes._asdict().items()}
        reference = None if self.reference is self._saved_reference else self.reference
        clocks = {n: FeedClock(f.closed, self._changed_from.get(n)) for n, f in self.feeds.items()}
        changes = FeedChanges(
            data, ids, clocks, self._offsets, self._rejects, reference, self._memory, self._cuts
        )
        cut = Checkpoint(changes, self._closed_from, self.market() if self._closed_from else None)
        self._offsets, self._rejects, self._closed_from = {}, [], {}
        self._memory, self._cuts, self._saved_reference = {}, [], self.reference
        return cut

    def market(self) -> Market:
        views = {name: view for name, feed in self.feeds.items() if (view := feed.view())}
        closed = {name: feed.closed for name, feed in self.feeds.items() if feed.closed is not None}
        return Market(views, closed, self.reference)

    def _add(self, batch: Batch) -> None:
        name, bar, feed = batch.feed, batch.bar, self.feeds[batch.feed]
        used = feed.add(batch)
        late = feed.closed is not None and bar <= feed.closed
        self.tally[name, "late" if late else "applied"] += used
        self.tally[name, "outdated"] += batch.size - used
        if used:
            self._changed_from[name] = min(bar, self._changed_from.get(name, bar))

    def _close(self, step: BarClosed) -> None:
        name, feed = step.feed, self.feeds[step.feed]
        # Nothing shows that an irregular bar was whole, so a later file may bring the rest of it.
        again = step.bar == feed.closed and (feed.timing.late_data_runs or not feed.timing.regular)
        if feed.closed is None or step.bar > feed.closed or again:
            feed.closed = step.bar
            feed.close()
            if (bar := self._changed_from.pop(name, None)) is not None:
                self._closed_from[name] = min(bar, self._closed_from.get(name, bar))
