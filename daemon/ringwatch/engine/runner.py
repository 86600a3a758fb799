"""One detector: when it runs, and what a run changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ringwatch.bars import Bars
from ringwatch.catalog import DETECTORS
from ringwatch.detectors.analysis import Analysis, Context, Detector, TooLittleData
from ringwatch.engine.ingestion import Checkpoint, Market
from ringwatch.engine.settings_change import SettingsChange, method_settings
from ringwatch.feeds.snapshot import LeftOut, Snapshot
from ringwatch.schedule import Schedule
from ringwatch.settings.detector import DetectorSettings
from ringwatch.tracking.alerts import Alert, AlertWriter
from ringwatch.tracking.cases import Cases
from ringwatch.tracking.coverage import Coverage
from ringwatch.tracking.detector_state import DetectorState
from ringwatch.tracking.groups import Group, Hold, content_id, live_groups
from ringwatch.tracking.holdback import Holdback, related
from ringwatch.tracking.loading import Loading
from ringwatch.tracking.patience import Patience
from ringwatch.tracking.presence import Presence
from ringwatch.tracking.proposals import Matcher
from ringwatch.tracking.relations import Relations
from ringwatch.tracking.tracker import Tracker


@dataclass(frozen=True)
class DetectorStatus:
    last_run: int | None = None  # in event time; None until there is enough data for a first run
    watched: int = 0
    left_out: Mapping[LeftOut, int] = field(default_factory=dict)
    groups: int = 0
    waiting: str | None = None  # why the latest run had too little data
    failure: str | None = None  # why it failed


class Snapshots(Mapping[str, Any]):
    """Some feeds as of one time. A snapshot is built only when it is asked for."""

    def __init__(self, market: Market, feeds: tuple[str, ...], time: int) -> None:
        self._views = {feed: market.views[feed] for feed in feeds if feed in market.views}
        self._time = time

    def __getitem__(self, feed: str) -> Any:
        if (snapshot := self._views[feed].snapshot(self._time)) is None:
            raise KeyError(feed)
        return snapshot

    def __iter__(self) -> Iterator[str]:
        return (feed for feed in self._views if feed in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class DetectorRunner:
    def __init__(
        self,
        name: str,
        settings: DetectorSettings,
        bars: Bars,
        state: DetectorState,
        make_detector: Callable[[DetectorSettings], Detector],
    ) -> None:
        self.name, self.entry, self.settings, self.state = name, DETECTORS[name], settings, state
        self._make_detector, self._schedule = make_detector, Schedule(settings.schedule, bars)
        self.settings_values = settings.model_dump(mode="json")
        self.settings_hash = content_id(
            12, sorted(self.settings_values.items()), bars.length, str(bars.zone)
        )
        self._change = SettingsChange(settings, make_detector)
        self._left_out: Counter[LeftOut] = Counter()
        self._latest: tuple[Market, Analysis] | None = None
        self._waiting: str | None = None
        self._relations: Relations | None = None
        self.failure: str | None = None
        if self._change.differs_from(state):
            self.state = replace(state, owed=True)  # so that what the next data brings is news

    @cached_property
    def _detector(self) -> Detector:
        return self._make_detector(self.settings)

    def status(self) -> DetectorStatus:
        state = self.state
        groups = sum(group.ended_at is None for group in state.groups.values())
        return DetectorStatus(
            state.last_run, state.watched, self._left_out, groups, self._waiting, self.failure
        )

    def note(self, checkpoint: Checkpoint) -> None:
        """Take note of new records, and owe a run if one is due."""
        state, market = self.state, checkpoint.market
        bars = [bar for feed, bar in checkpoint.closed_from.items() if feed in self.entry.feeds]
        if market and bars and (time := market.time(self.entry.feeds)) is not None:
            due = time == state.last_run or self._schedule.due(state.last_run, time)
            bars += [] if state.changed_from is None else [state.changed_from]
            self.state = replace(state, changed_from=min(bars), owed=state.owed or due)

    def use_relations(self, relations: Relations) -> None:
        """Owe a run if a relation that held a group back has ended. The next bar may be far off."""
        if relations == self._relations:
            return
        self._relations = relations
        held = (
            group
            for group in live_groups(self.state.groups)
            if group.hold is Hold.RELATION and group.seen_at == self.state.last_run
        )
        if any(related(group, relations) is None for group in held):
            self.state = replace(self.state, owed=True)

    def snapshots(self, market: Market, time: int) -> list[Snapshot]:
        return list(Snapshots(market, self.entry.feeds, time).values())

    def analysis(self, market: Market, time: int) -> Analysis:
        """For questions about the market as it stands. Any thread may ask."""
        latest = self._latest
        if latest is None or latest[0] is not market:
            self._latest = latest = market, self._detector.analyse(self._context(market, time))
        return latest[1]

    def run(
        self,
        market: Market,
        coverage: Mapping[str, Coverage],
        all_groups: Mapping[str, Mapping[str, Group]],
        independent: Set[str],
    ) -> list[Alert]:
        """`independent` detectors read other feeds. Nothing is kept from a run that raises."""
        time, relations = market.time(self.entry.feeds), self._relations
        assert time is not None and relations, "only an owed run is made"
        before, feeds, context = self.state, self.entry.feeds, self._context(market, time)
        self._latest = None
        try:
            analysis = self._detector.analyse(context)
            proposals = analysis.propose()
        except TooLittleData as reason:
            self.state, self._waiting = replace(before, owed=False), str(reason)
            return []

        snapshots, left_out = self.snapshots(market, time), analysis.left_out
        blind = any(coverage[feed].collapsed for feed in feeds)
        recovering = any(coverage[feed].recovering(time) for feed in feeds)
        holdings = context.snapshots.get("holdings") if "trades" in feeds else None
        inferred = holdings.inferred_trades if holdings else None
        presence = Presence(snapshots, left_out, blind, recovering, inferred)
        patience = Patience(time, presence, self.settings)
        matcher = Matcher(analysis, proposals, self.entry.separate_patterns)
        advanced = time != before.last_run
        groups, changes = Tracker(self.name, before.groups, matcher, patience).run(advanced)

        loading = Loading(
            before,
            time,
            context.snapshots.get(feeds[0]),
            left_out.keys(),
            self._change.differs_from(before),
        )
        passed_before = self._change.judge(before, context)
        holdback = Holdback(time, analysis, relations, loading, passed_before)
        alerts, issued = [], [] if advanced else list(before.issued)
        if verdicts := holdback.judge(changes, groups):
            cases = Cases({**all_groups, self.name: groups}, independent, relations)
            writer = AlertWriter(
                *(self.name, time, analysis, relations, cases),
                *(self.settings.critical_margin, self.settings_hash, issued),
            )
            for verdict in verdicts:
                groups[verdict.change.group.id], alert = writer.write(verdict)
                alerts.append(alert)

        with_data = max(snapshots, key=lambda snapshot: snapshot.size)
        self.state = replace(
            before,
            changed_from=None,
            owed=False,
            first_run=time if before.first_run is None else before.first_run,
            last_run=time,
            run_before=context.previous_time,
            settled=loading.settled,
            watched=with_data.size - sum(with_data.last_bar(a) is not None for a in left_out),
            issued=tuple(issued),
            settings=method_settings(self.settings),
            earlier_settings=self._change.still_needed(before, groups),
            compared=loading.compared,
            groups=groups,
        )
        self._left_out, self._waiting = Counter(left_out.values()), None
        self._latest = market, analysis
        return alerts

    def _context(self, market: Market, time: int) -> Context:
        state = self.state
        changed_from = time if state.changed_from is None else min(state.changed_from, time)
        search_all = state.last_run is None or self._change.differs_from(state)
        groups = [group for group in live_groups(state.groups) if group.formed_at <= time]
        earlier = (run for run in (state.last_run, state.run_before) if run and run < time)
        return Context(
            time,
            Snapshots(market, (*self.entry.feeds, *self.entry.consults), time),
            [group.accounts for group in groups],
            next(earlier, None),
            None if search_all else changed_from,
            market.reference,
        )
