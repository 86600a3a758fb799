"""When members leave and groups dissolve. Doubts count in rounds of new data, not in runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ringwatch.bars import DAY
from ringwatch.detectors.analysis import Members, Support
from ringwatch.settings.detector import DetectorSettings
from ringwatch.tracking.groups import Group
from ringwatch.tracking.presence import Presence

# Members may report on different days. A round waits this long for the last of them.
_LONGEST_ROUND = 30 * DAY


class Review(NamedTuple):
    group: Group  # with its doubts counted, and its members as they were
    seen: bool  # the run supports it
    leaving: frozenset[str] = frozenset()
    apart: Members = ()  # those whom the run speaks against, leaving or not
    dissolves: bool = False


@dataclass(frozen=True)
class Patience:
    time: int
    presence: Presence
    settings: DetectorSettings

    def review(self, group: Group, support: Support) -> Review:
        presence, scores = self.presence, support.members
        gone = set(filter(presence.gone, group.members))
        judged = [m for m in group.members if m in scores and m not in gone]
        holding = [m for m in judged if scores[m] >= 0]
        apart = tuple(m for m in judged if scores[m] < 0 and not presence.silent(m))
        if len(holding) > 1 and not apart and not presence.blind:
            return Review(group.confirmed(self.time, self.newest(holding)), True, frozenset(gone))
        observed = [m for m in (*holding, *apart) if not presence.silent(m)]
        if len(holding) < 2:
            remaining = len(group.members) - len(gone)
            return self._miss(replace(group, runs_along={}), observed, remaining)
        group = replace(group, seen_at=self.time, rounds_missing=0)
        if presence.blind:
            return Review(group, True)
        group, ended = self._doubt(group, observed)
        rounds = {member: group.rounds_apart.get(member, 0) + ended for member in apart}
        if max(rounds.values()) >= self.settings.leave_after:
            # Those half-way out go too: one alert in place of several.
            gone.update(m for m in apart if 2 * rounds[m] >= self.settings.leave_after)
        return Review(replace(group, rounds_apart=rounds), True, frozenset(gone), apart)

    def newest(self, members: Iterable[str]) -> int:
        bars = map(self.presence.last_bar, members)
        return max((bar for bar in bars if bar is not None), default=self.time)

    def _miss(self, group: Group, observed: Sequence[str], remaining: int) -> Review:
        # The few members that can be judged may be too few to show the group.
        unobserved = len(observed) < 2 or 2 * len(observed) <= remaining
        if self.presence.blind or (remaining >= 2 and unobserved):
            return Review(group, False)
        group, ended = self._doubt(group, observed)
        group = replace(group, rounds_missing=group.rounds_missing + ended)
        dissolves = remaining < 2 or group.rounds_missing >= self.settings.dissolve_after
        return Review(group, False, dissolves=dissolves)

    def _doubt(self, group: Group, observed: Sequence[str]) -> tuple[Group, bool]:
        """Tell whether this run ends a round, and start the next if it does."""
        doubted_at = self.time if group.doubted_at is None else group.doubted_at
        renewed = all((self.presence.last_bar(m) or 0) > group.round_after for m in observed)
        if renewed or self.time - doubted_at >= _LONGEST_ROUND:
            return replace(group, round_after=self.newest(observed), doubted_at=None), True
        return replace(group, doubted_at=doubted_at), False
