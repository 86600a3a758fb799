"""After a change of settings, what only the new ones find is held back, but never for good.

The earlier settings go on testing such a group, and it is sent as soon as they pass it.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import ValidationError

from ringwatch.detectors.analysis import Analysis, Context, Detector, TooLittleData
from ringwatch.settings.detector import DetectorSettings
from ringwatch.tracking.detector_state import DetectorState, MethodSettings
from ringwatch.tracking.groups import Group, Hold, live_groups, without

_ALTER_NO_FINDING = {
    *("schedule", "join_after", "leave_after", "dissolve_after", "comeback_days"),
    *("critical_margin", "coverage_floor", "max_accounts", "forget_days"),
}


def method_settings(settings: DetectorSettings) -> MethodSettings:
    return settings.model_dump(mode="json", exclude=_ALTER_NO_FINDING)


class SettingsChange:
    def __init__(
        self, settings: DetectorSettings, make_detector: Callable[[DetectorSettings], Detector]
    ) -> None:
        self._settings, self._make_detector = settings, make_detector
        self._method = method_settings(settings)

    def differs_from(self, state: DetectorState) -> bool:
        """A setting that an upgrade adds or removes is no change."""
        return any(state.settings.get(name, now) != now for name, now in self._method.items())

    def still_needed(
        self, before: DetectorState, groups: Mapping[str, Group]
    ) -> tuple[MethodSettings, ...]:
        held = any(group.hold is Hold.SETTINGS for group in live_groups(groups))
        return self._earlier(before) if held else ()

    def judge(self, state: DetectorState, context: Context) -> Callable[[Group], bool]:
        """A test of whether earlier settings would announce a group's unannounced members."""
        just_changed = self.differs_from(state)
        known = [g.part(g.announced) for g in live_groups(state.groups) if len(g.announced) > 1]

        @cache
        def analyses() -> list[Analysis]:
            results = []
            for values in self._earlier(state):
                kept = {name: values.get(name, now) for name, now in self._method.items()}
                with suppress(TooLittleData, ValidationError):
                    detector = self._make_detector(self._settings.model_validate(kept))
                    results.append(detector.analyse(replace(context, known=known)))
            return results

        @cache
        def proposals() -> list[set[str]]:
            found = []
            for analysis in analyses():
                with suppress(TooLittleData):
                    found += [set(finding.accounts.members) for finding in analysis.propose()]
            return found

        def passed_before(group: Group) -> bool:
            if not (just_changed or group.hold is Hold.SETTINGS):
                return True
            waiting = without(group.members, group.announced)
            if len(group.announced) > 1:
                supports = (each.support([group.part(group.announced)])[0] for each in analyses())
                passed = any(s.candidates.get(m, -1) >= 0 for s in supports for m in waiting)
            else:
                passed = any(each.score([group.accounts])[0].margin >= 0 for each in analyses())
            return passed or any(
                not found.isdisjoint(waiting) and len(found.intersection(group.members)) > 1
                for found in proposals()
            )

        return passed_before

    def _earlier(self, state: DetectorState) -> tuple[MethodSettings, ...]:
        new = self.differs_from(state) and state.settings not in state.earlier_settings
        return (*state.earlier_settings, *[state.settings] * new)
