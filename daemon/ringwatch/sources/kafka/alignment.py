"""Moves the feeds through event time together, so that a backlog gives the runs of a replay."""

from collections import deque
from collections.abc import Iterable, Sequence

import structlog

from ringwatch.feeds.steps import Progress, Step
from ringwatch.sources.kafka.cuts import LAST_CUT, Cut, FeedCut
from ringwatch.sources.kafka.watermark import Watermark

log = structlog.get_logger()


class Alignment:
    def __init__(self, last_cut: str, recorded: Iterable[Cut] = ()) -> None:
        """`recorded` cuts follow on from the last one: the state is an older copy."""
        self._last_cut, self._recorded = last_cut, deque(recorded)

    @property
    def repeating(self) -> bool:
        return bool(self._recorded)

    def advance(self, watermarks: Sequence[Watermark]) -> list[Step]:
        """The steps that are ready in any feed, up to the next closing of a bar."""
        if self._recorded and not _can_repeat(self._recorded[0], watermarks):
            log.warning("Kafka no longer has the records of the earlier runs: they may differ")
            self._recorded.clear()
        if self._recorded:
            return self._repeat(self._recorded[0], watermarks)
        steps: list[Step] = []
        for each in watermarks:
            each.limits = None
            steps += each.release()
        for each in watermarks:
            following = each.ready_to_open()
            if following and _others_passed(each, watermarks, following.bar - 1, following.seen):
                each.open(following.bar, following.seen)
                steps += each.release()
        ready = [each for each in watermarks if _may_close(each, watermarks)]
        unfinished = {each.open_bar for each in watermarks if each not in ready} - {None}
        if closing := [each for each in ready if each.open_bar not in unfinished]:
            cut = Cut(self._last_cut, {w.feed: _cut_of(w, w in closing) for w in watermarks})
            steps += self._close(cut, watermarks, record=True)
        return steps

    def _repeat(self, cut: Cut, watermarks: Sequence[Watermark]) -> list[Step]:
        """Apply just the records that had been applied at that close."""
        parts = {each: cut.feeds.get(each.feed, FeedCut()) for each in watermarks}
        for each, part in parts.items():
            each.limits = part.horizons
        if not all(each.ahead(buffer) for each in watermarks for buffer in each.buffers.values()):
            return []
        steps: list[Step] = []
        for each, part in parts.items():
            if part.bar is not None and (each.bar is None or part.bar > each.bar):
                each.open(part.bar, 0)
            steps += each.release(part.wrong_times)
        self._recorded.popleft()
        for each in watermarks:
            following = (
                self._recorded[0].feeds.get(each.feed, FeedCut()) if self._recorded else None
            )
            each.limits = following.horizons if following else None
        return steps + self._close(cut, watermarks, record=False)

    def _close(self, cut: Cut, watermarks: Sequence[Watermark], *, record: bool) -> list[Step]:
        self._last_cut = cut.id
        memory = {LAST_CUT: self._last_cut}
        for each in watermarks:
            if each.wrong_times:
                each.wrong_times.clear()
                memory |= each.memory()
        closes = [w.close() for w in watermarks if cut.feeds.get(w.feed, FeedCut()).closes]
        return [Progress({}, memory, cut.encode() if record else None), *closes]


def _may_close(feed: Watermark, watermarks: Sequence[Watermark]) -> bool:
    if not feed.ready_to_close():
        return False
    bar = feed.open_bar
    others = [other for other in watermarks if other.open_bar != bar]
    return bar is None or _others_passed(feed, others, bar, feed.opened)


def _others_passed(feed: Watermark, others: Sequence[Watermark], bar: int, since: float) -> bool:
    return all(_has_passed(other, feed, bar, since) for other in others if other is not feed)


def _has_passed(other: Watermark, feed: Watermark, bar: int, since: float) -> bool:
    """Whether `other` has nothing more for this bar. If it is idle, it gets a moment to start."""
    if other.bar is not None and other.bar > bar:
        return True
    # The rest of a bar that `feed` has long closed, such as last quarter's, is not waited for.
    if other.open_bar is not None and (feed.closed is None or other.open_bar > feed.closed):
        return False
    following = other.next_bar
    return not (following and following.bar <= bar) and other.silent_since(since)


def _cut_of(feed: Watermark, closes: bool) -> FeedCut:
    topic_id = next((buffer.topic_id for buffer in feed.buffers.values()), "")
    horizons = {number: buffer.horizon for number, buffer in feed.buffers.items()}
    return FeedCut(feed.bar, closes, topic_id, horizons, tuple(feed.wrong_times))


def _can_repeat(cut: Cut, watermarks: Sequence[Watermark]) -> bool:
    buffers = {(each.feed, n): buffer for each in watermarks for n, buffer in each.buffers.items()}
    return all(
        (buffer := buffers.get((feed, number))) is not None
        and buffer.topic_id == part.topic_id
        and buffer.end >= horizon
        for feed, part in cut.feeds.items()
        for number, horizon in part.horizons.items()
    )
