"""The health rules. Each reads the daemon at a given time, and changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from ringwatch.bars import MILLISECOND, format_short, format_time
from ringwatch.engine.watch import WatchStatus
from ringwatch.feeds.steps import FEEDS, Feed
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sources.source import SourceStatus

# For each condition, its severity and the words for its end.
CONDITIONS = {
    "halted": ("critical", "Ringwatch is running again, and has caught up."),
    "broker_unreachable": ("critical", "Kafka can be reached again."),
    "no_data": ("warning", "Usable records have begun to arrive."),
    "feed_stalled": ("critical", "New {about} are arriving again."),
    "coverage_collapsed": ("critical", "The {about} detector sees its usual accounts again."),
    "detector_failing": ("critical", "The {about} detector is running again."),
    "sink_failing": ("warning", "Nothing is failing to reach {about} any more."),
    "backup_failing": ("warning", "Scheduled backups are no longer failing."),
}
_BACKLOG_GRACES = 15


class Reading(NamedTuple):
    condition: str
    about: str
    problem: str | None = None
    known: bool = True  # False leaves the condition as it stands, as after a restart
    patience: int = 0  # how long the problem must last before it counts


def take_readings(daemon: DaemonStatus, now: int) -> Iterator[Reading]:
    source = daemon.source.status() if daemon.source else SourceStatus()
    statuses = {f: daemon.engine.status(f) for f in FEEDS if daemon.engine}
    grace = daemon.settings.health.grace // MILLISECOND
    # Until the daemon has caught up, what it sees of the feeds may be long over.
    patience = 0 if daemon.idle else grace
    in_backlog = not daemon.idle and now - daemon.caught_up_at > grace
    yield Reading("halted", "daemon", daemon.halt, bool(daemon.halt or daemon.caught_up_at))
    outage = None if source.reachable else f"No records can be read: {source.problem}"
    yield Reading("broker_unreachable", "source", outage, daemon.source_known, grace)
    unused = all(status.newest is None for status in statuses.values())
    yield Reading("no_data", "source", _no_data(daemon, now) if unused else None, patience=patience)
    for feed in FEEDS:
        status = statuses.get(feed, WatchStatus(None, None, None, 0))
        rejects = _only_rejects(daemon, feed, now) if status.newest is None else None
        yield Reading("no_data", feed, None if unused else rejects, patience=patience)
        yield Reading("feed_stalled", feed, _stall(daemon, feed, now), patience=patience)
        wait = _BACKLOG_GRACES * grace if in_backlog else patience
        yield Reading("coverage_collapsed", feed, _collapse(status, feed), patience=wait)
        failure = _failure(daemon, status, feed, now)
        known = failure is not None or feed in daemon.has_run
        yield Reading("detector_failing", feed, failure, known, patience=patience)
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


def _only_rejects(daemon: DaemonStatus, feed: Feed, now: int) -> str | None:
    since = daemon.when(Milestone.FIRST_REJECT, feed) or now
    if now - since <= daemon.settings.health.first_data // MILLISECOND:
        return None
    return (
        f"Every record of {feed} has been rejected: {daemon.settings.kafka.rejects_topic} says why."
    )


def _stall(daemon: DaemonStatus, feed: Feed, now: int) -> str | None:
    heard, newest = daemon.when(Milestone.HEARD, feed), daemon.when(Milestone.EVENT, feed)
    if heard is None or newest is None or now - heard <= daemon.stall_limit(feed):
        return None
    return (
        f"No new {feed} have arrived since {_at(heard)}. The newest are for {format_short(newest)}."
    )


def _collapse(status: WatchStatus, feed: Feed) -> str | None:
    if status.collapsed:
        return f"Only {status.reporting:,} of the usual {status.usual:,} accounts report {feed}."
    if status.last_run is not None and status.watched < 2 <= status.reporting:
        return f"{status.reporting:,} accounts report {feed}, but their data cannot be compared."
    return None


def _failure(daemon: DaemonStatus, status: WatchStatus, feed: Feed, now: int) -> str | None:
    since = daemon.running_since.get(feed, now)
    if now - since > daemon.settings.health.longest_run // MILLISECOND:
        return f"The {feed} detector has been in one run since {_at(since)}."
    return status.failure and f"The {feed} detector is failing: {status.failure}"


def _at(time: int) -> str:
    return format_time(time - time % 1000)
