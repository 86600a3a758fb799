"""The health rules. Each reads the daemon at a given time, and changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from ringwatch.bars import MILLISECOND, format_short, format_time
from ringwatch.catalog import DETECTORS, FEEDS
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sources.source import FeedDelay, SourceStatus

# For each condition, its severity and the words for its end.
CONDITIONS = {
    "halted": ("critical", "Ringwatch is running again, and has caught up."),
    "broker_unreachable": ("critical", "Kafka can be reached again."),
    "no_data": ("warning", "Usable records have begun to arrive."),
    "feed_stalled": ("critical", "New {about} are arriving again."),
    "coverage_collapsed": ("critical", "The {about} detector sees its usual accounts again."),
    "late_data": ("warning", "The {about} are arriving in time again."),
    "falling_behind": ("warning", "Ringwatch has caught up with the {about}."),
    "detector_failing": ("critical", "The {about} detector is running again."),
    "sink_failing": ("warning", "Nothing is failing to reach {about} any more."),
    "backup_failing": ("warning", "Scheduled backups are no longer failing."),
}
_BACKLOG_GRACES = 15
_FEWEST_LATE = 20


class Reading(NamedTuple):
    condition: str
    about: str
    problem: str | None = None
    known: bool = True  # False leaves the condition as it stands, as after a restart
    patience: int = 0  # how long the problem must last before it counts


def take_readings(daemon: DaemonStatus, now: int) -> Iterator[Reading]:
    source = daemon.source.status() if daemon.source else SourceStatus()
    statuses = {feed: daemon.feed_status(feed) for feed in FEEDS}
    grace = daemon.settings.health.grace // MILLISECOND
    # Until the daemon has caught up, what it sees of the feeds may be long over.
    patience = 0 if daemon.idle else grace
    in_backlog = not daemon.idle and now - daemon.caught_up_at > grace
    yield Reading("halted", "daemon", daemon.halt, bool(daemon.halt or daemon.caught_up_at))
    outage = None if source.reachable else f"No records can be read: {source.problem}"
    yield Reading("broker_unreachable", "source", outage, daemon.source_known, grace)
    unused = all(status.newest is None for status in statuses.values())
    yield Reading("no_data", "source", _no_data(daemon, now) if unused else None, patience=patience)
    for feed, status in statuses.items():
        rejects = _only_rejects(daemon, feed, now) if status.newest is None else None
        yield Reading("no_data", feed, None if unused else rejects, patience=patience)
        yield Reading("feed_stalled", feed, _stall(daemon, feed, now), patience=patience)
        wait = _BACKLOG_GRACES * grace if in_backlog else patience
        yield Reading("coverage_collapsed", feed, _collapse(daemon, feed), patience=wait)
        delay = source.delays.get(feed, FeedDelay())
        known = daemon.source_known and source.reachable
        yield Reading("late_data", feed, _late(daemon, feed, delay), known, wait)
        # After a restart, the wait is counted anew: only catching up ends the trouble.
        behind = _behind(daemon, feed, delay)
        yield Reading("falling_behind", feed, behind, known and bool(behind or delay.bars < 2))
    for name in DETECTORS:
        failure = _failure(daemon, name, now)
        known = failure is not None or name in daemon.has_run
        yield Reading("detector_failing", name, failure, known, patience=patience)
    for worker in daemon.sink_workers:
        name, since, problem = worker.sink.name, worker.trying_since, None
        if since is not None and now - since >= grace:
            problem = f"Delivery to {name} is failing: {worker.problem or 'it does not answer'}"
        # An outage is one alert, not three.
        explained = not source.reachable and name in ("kafka", "rejects")
        known = since is None or (problem is not None and not explained)
        yield Reading("sink_failing", name, problem, known)
    if daemon.settings.backup.folder:
        last, every = daemon.when(Milestone.BACKUP), daemon.settings.backup.every // MILLISECOND
        known = daemon.backup_problem is not None or now - (last or 0) < every
        yield Reading("backup_failing", "backup", daemon.backup_problem, known)


def _no_data(daemon: DaemonStatus, now: int) -> str | None:
    since = daemon.when(Milestone.FIRST_START) or now
    if now - since <= daemon.settings.health.first_data // MILLISECOND:
        return None
    topics = " or ".join(daemon.settings.kafka.topics.values())
    return f"No usable record has arrived on {topics} since the first start, at {_at(since)}."


def _only_rejects(daemon: DaemonStatus, feed: str, now: int) -> str | None:
    since = daemon.when(Milestone.FIRST_REJECT, feed) or now
    if now - since <= daemon.settings.health.first_data // MILLISECOND:
        return None
    return (
        f"Every record of {feed} has been rejected: {daemon.settings.kafka.rejects_topic} says why."
    )


def _stall(daemon: DaemonStatus, feed: str, now: int) -> str | None:
    heard, newest = daemon.when(Milestone.HEARD, feed), daemon.when(Milestone.EVENT, feed)
    if heard is None or newest is None or now - heard <= daemon.stall_limit(feed):
        return None
    return (
        f"No new {feed} have arrived since {_at(heard)}. The newest are for {format_short(newest)}."
    )


def _collapse(daemon: DaemonStatus, feed: str) -> str | None:
    coverage = daemon.feed_status(feed).coverage
    if coverage.collapsed:
        return (
            f"Only {coverage.reporting:,} of the usual {coverage.usual:,} accounts report {feed}."
        )
    readers = [
        daemon.detector_status(name) for name in DETECTORS if DETECTORS[name].feeds == (feed,)
    ]
    blind = any(
        each.last_run is not None and (each.watched < 2 or each.waiting) for each in readers
    )
    if blind and coverage.reporting >= 2:
        return f"{coverage.reporting:,} accounts report {feed}, but their data cannot be compared."
    return None


def _late(daemon: DaemonStatus, feed: str, delay: FeedDelay) -> str | None:
    if delay.late < _FEWEST_LATE or delay.late <= daemon.settings.health.late_share * delay.recent:
        return None
    return (
        f"{delay.late:,} of the last {delay.recent:,} values of {feed} came after their bar had "
        "closed. The runs of those bars did not see them, and may have missed a group."
    )


def _behind(daemon: DaemonStatus, feed: str, delay: FeedDelay) -> str | None:
    if delay.bars < 2 or delay.seconds <= daemon.settings.health.longest_lag.total_seconds():
        return None
    return (
        f"About {delay.bars:,} bars of {feed} wait in Kafka, the first of them for "
        f"{delay.seconds / 60:,.0f} minutes."
    )


def _failure(daemon: DaemonStatus, detector: str, now: int) -> str | None:
    since, failure = (
        daemon.running_since.get(detector, now),
        daemon.detector_status(detector).failure,
    )
    if now - since > daemon.settings.health.longest_run // MILLISECOND:
        return f"The {detector} detector has been in one run since {_at(since)}."
    return failure and f"The {detector} detector is failing: {failure}"


def _at(time: int) -> str:
    return format_time(time - time % 1000)
