"""How a feed's last bars arrived, which tells when the next one is complete."""

from dataclasses import dataclass
from statistics import median_high

import msgspec

from ringwatch.bars import DAY
from ringwatch.feeds.feed import Timing

_HOUR = 3600
_BARS_KEPT = 11  # the newest, and two working weeks before it
_BARS_TO_TRUST = 3
_BARS_OF_LATENESS = 5
_LONGER_THAN_A_BREAK = 3 * _HOUR  # in any exchange's trading day
_MARGIN = 1.5


@dataclass(frozen=True)
class Patience:
    quiet: float  # seconds
    incomplete: float
    complete_share: float
    learns: bool = True  # False never waits longer than the above


class BarProfile(msgspec.Struct, array_like=True):
    bar: int
    live: bool  # it opened in its own time, so its pauses were seen
    size: int = 0  # in values, late ones included
    first: int | None = None  # event times
    last: int | None = None
    pause: float = 0  # the longest between its records, in seconds
    after_close: int = 0
    pause_after_close: float = 0
    late: int = 0  # values, of any bar, that came late while this one was the newest
    lasted: float = 0  # the seconds over which its records came, until it closed

    @property
    def span(self) -> int:
        return (self.last or 0) - (self.first or 0)

    @property
    def longest_pause(self) -> float:
        """A second vendor is worth waiting for, and the odd correction is not."""
        material = 20 * self.after_close >= self.size
        return max(self.pause, self.pause_after_close * material)


class Habit:
    def __init__(
        self, timing: Timing, bar_length: int, patience: Patience, profiles: list[BarProfile]
    ) -> None:
        self._timing, self._bar_length, self._patience = timing, bar_length, patience
        self._profiles = {profile.bar: profile for profile in profiles}
        self._newest = profiles[-1] if profiles else BarProfile(0, False)
        self._heard: dict[int, float] = {}
        # Waiting out a longer pause would delay alerts by more than taking its data late does.
        self._longest_pause = max(12 * _HOUR, bar_length / 2000)

    @property
    def profiles(self) -> list[BarProfile]:
        return list(self._profiles.values())

    @property
    def filled(self) -> int:
        return self._newest.size

    @property
    def heard(self) -> float:
        """When a record of the newest bar last came."""
        return self._heard.get(self._newest.bar, float("-inf"))

    @property
    def usual_size(self) -> int:
        """The second largest: neither a holiday nor one bar that was sent twice moves it."""
        sizes = sorted(profile.size for profile in self._earlier())
        return sizes[-2] if len(sizes) > 3 else max(sizes, default=0)

    @property
    def lateness(self) -> tuple[int, int]:
        """The values that came late during the last few bars, and all that came."""
        recent = self.profiles[-_BARS_OF_LATENESS:]
        late = sum(profile.late for profile in recent)
        return late, late + sum(profile.size - profile.after_close for profile in recent)

    def open(self, bar: int, now: int) -> None:
        self._newest = self._profiles[bar] = BarProfile(bar, self._is_current(bar, now))
        for old in list(self._profiles)[:-_BARS_KEPT]:
            del self._profiles[old]
            self._heard.pop(old, None)

    def note(
        self, bar: int, size: int, times: tuple[int, int], seen: float, since: float, *, late: bool
    ) -> None:
        """Count values. `since` is when the last outage ended: that was no producer's pause."""
        timing, newest = self._timing, self._newest
        excused = timing.late_data_runs and bar >= newest.bar - timing.filing_delay
        newest.late += size * (late and not excused)
        if (profile := self._profiles.get(bar)) is None:
            return
        profile.size += size
        profile.first = times[0] if profile.first is None else min(profile.first, times[0])
        profile.last = times[1] if profile.last is None else max(profile.last, times[1])
        heard = self._heard.get(bar, seen)
        self._heard[bar] = max(heard, seen)
        pause = round(seen - heard, 1)
        pause *= heard >= since and self._patience.quiet < pause <= self._longest_pause
        if late:
            profile.after_close += size
            profile.pause_after_close = max(profile.pause_after_close, pause)
        else:
            profile.pause = max(profile.pause, pause)
            profile.lasted += max(seen - heard, 0) * (heard >= since)

    def is_short(self, size: int) -> bool:
        return size < self._share() * self.usual_size

    def usual_wait(self) -> float:
        """Long enough for any pause that the producers have lately made inside a bar."""
        return _MARGIN * self._pause() * self._patience.learns

    def wait(self, now: int) -> float:
        """The silence that closes the newest bar, when nothing of a later one has come."""
        patience, timing = self._patience, self._timing
        current = self._is_current(self._newest.bar, now) and patience.learns
        trickles = not timing.regular and (self._pause() > 0 or self._streams())
        if self._looks_complete(current) and not trickles:
            return patience.quiet
        wait = max(patience.incomplete, self.usual_wait())
        unknown = sum(profile.live for profile in self._earlier()) < _BARS_TO_TRUST
        if current and (trickles or unknown) and not timing.late_data_runs:
            return max(wait, min(_LONGER_THAN_A_BREAK, self._bar_length / 1000))
        return wait

    def _looks_complete(self, current: bool) -> bool:
        if not (earlier := self._earlier()):
            return self._timing.regular or not current
        usual_span = median_high(profile.span for profile in earlier)
        return not self.is_short(self.filled) and self._newest.span >= self._share() * usual_span

    def _share(self) -> float:
        """Where a bar comes in parts, nearly all of it may still lack the last."""
        share = self._patience.complete_share
        return 1 if share and self._pause() else share

    def _pause(self) -> float:
        return max((profile.longest_pause for profile in self._profiles.values()), default=0)

    def _streams(self) -> bool:
        """A busy market may never pause, and yet its bars take longer to come than a file does."""
        return any(
            profile.lasted > self._bar_length / 24_000 for profile in self._profiles.values()
        )

    def _earlier(self) -> list[BarProfile]:
        return self.profiles[:-1]

    def _is_current(self, bar: int, now: int) -> bool:
        """A calendar day ends up to twelve hours later in the west."""
        return now < bar + self._bar_length + min(self._bar_length, DAY // 2)
