"""What every feed provides: its state, a view of it for runs, and its changes for the store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.id_index import IdIndexes, LastSeen
from ringwatch.feeds.snapshot import Snapshot

Key = int | str
Stored = Iterable[tuple[Key, bytes | memoryview]]  # in the order in which they were added
FeedBatch = TypeVar("FeedBatch")
FeedSnapshot = TypeVar("FeedSnapshot", bound=Snapshot)


class Changes(NamedTuple):
    """The store keeps a list of blobs for each of a feed's keys."""

    cleared: Sequence[Key]
    added: Sequence[tuple[Key, bytes]]


class Timing(NamedTuple):
    """How a feed's records are spread over time, which decides when its bars close."""

    longest_gap: int  # longer than any holiday, or than the wait for a yearly report
    shortest_slip: int  # a single value this far ahead is doubted too
    late_data_runs: bool = False  # the next bar may be months away, so late records do not wait
    regular: bool = True  # one bar brings about as much as the last, so a count can show it whole
    filing_delay: int = 60 * DAY  # with `late_data_runs`, how old a record may be without concern


class View(ABC, Generic[FeedSnapshot]):
    """A feed at one moment. It is cheap to make and never changes, so any thread may read it."""

    def __init__(self, newest: int) -> None:
        self.newest = newest
        self._latest: tuple[int, FeedSnapshot | None] | None = None

    def snapshot(self, time: int) -> FeedSnapshot | None:
        """The data of bars up to this time, if there is any."""
        time, latest = min(time, self.newest), self._latest
        if latest is None or latest[0] != time:
            self._latest = latest = time, self._snapshot(time)
        return latest[1]

    @abstractmethod
    def reporting(self, time: int) -> int:
        """How many accounts the feed is accounting for."""

    def cadence(self, time: int) -> int | None:
        """The usual time between an account's reports, where that may be far more than a bar.

        None while most accounts have reported only once.
        """
        return 0

    def reaches_back_to(self, time: int) -> bool:
        """Whether a snapshot of that time lacks nothing but bars that have left the window."""
        return True

    def chart_data(
        self, time: int, accounts: Sequence[str], alert: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What to keep of these accounts' data, for the console to draw beside an alert."""
        return {}

    @abstractmethod
    def _snapshot(self, time: int) -> FeedSnapshot | None: ...


class Feed(ABC, Generic[FeedBatch]):
    timing: ClassVar[Timing]

    def __init__(self, settings: Any, bars: Bars, indexes: IdIndexes, stored: Stored = ()) -> None:
        self.accounts = LastSeen(indexes.accounts)
        self.closed: int | None = None  # the newest closed bar

    @property
    @abstractmethod
    def newest(self) -> int | None:
        """The newest bar with data."""

    @abstractmethod
    def add(self, batch: FeedBatch) -> int:
        """Return how many of its items were used. The rest were repeats, or out of date."""

    @abstractmethod
    def repeats(self, batch: FeedBatch) -> int:
        """How many items of a closed bar only repeat or correct others, or are out of date."""

    @abstractmethod
    def close(self) -> None:
        """A bar has closed: settle what it brought, and drop what has expired."""

    @abstractmethod
    def view(self) -> View[Any] | None: ...

    @abstractmethod
    def take_changes(self) -> Changes:
        """What to store since the last call."""

    @abstractmethod
    def forget_changes(self) -> None:
        """Stands in for `take_changes` when nothing is stored."""
