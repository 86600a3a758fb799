"""Which alerts Alertmanager should have firing, worked out from the stored alerts alone."""

from collections.abc import Callable
from dataclasses import dataclass

from ringwatch.store.delivery import Heading
from ringwatch.tracking.alerts import SEVERITIES

_ENDINGS = ("ringwatch.group.dissolved", "ringwatch.health.recovered")


@dataclass(eq=False)
class FiringAlert:
    """One alert as Alertmanager sees it: a group or a health condition, at one severity."""

    opened: Heading
    latest: Heading  # its words and its link are sent, so it is never a held-back one
    resolved_by: Heading | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.opened.subject, self.opened.severity

    @property
    def version(self) -> int:
        return (self.resolved_by or self.latest).seq


class FiringAlerts:
    def __init__(self, least: str, history: Callable[[str], int]) -> None:
        """An alert that was older than its detector's `history` when stored starts nothing."""
        self._least, self._history = SEVERITIES.index(least), history
        self.seq = 0
        self.all: dict[tuple[str, str], FiringAlert] = {}  # lately resolved ones too
        # By live subject: its own, and those of groups that merged into it without notice.
        self._firing: dict[str, list[FiringAlert]] = {}

    def read(self, alert: Heading) -> None:
        self.seq = alert.seq
        firing = self._firing.pop(alert.subject, [])
        if alert.type == "ringwatch.group.merged":
            for parent in (alert.parents or "").split(","):
                firing += self._firing.pop(parent, [])
        remaining = [] if alert.type in _ENDINGS else self._after(alert, firing)
        for one in firing:
            if alert.deliver:
                one.latest = alert
            if one not in remaining:
                one.resolved_by = alert
        if remaining:
            self._firing[alert.subject] = remaining

    def forget_resolved(self, up_to: int, before: int) -> None:
        """Drop those that an alert no later than `up_to` resolved before this time."""
        self.all = {
            key: one
            for key, one in self.all.items()
            if not (end := one.resolved_by) or end.seq > up_to or end.stored_at >= before
        }

    def _after(self, alert: Heading, firing: list[FiringAlert]) -> list[FiringAlert]:
        """What fires for a subject that is still live. Something does, if anything did before."""
        if not alert.deliver:
            return firing
        own = [one for one in firing if one.opened.subject == alert.subject]
        # Severity is a label, so a change would notify anew. That is right only when it rises.
        least = SEVERITIES.index(own[0].opened.severity) + 1 if own else self._least
        old = alert.detector and alert.stored_at - alert.time > self._history(alert.detector)
        if old or SEVERITIES.index(alert.severity) < least:
            return own or firing
        opened = FiringAlert(alert, alert)
        self.all[opened.key] = opened
        return [opened]
