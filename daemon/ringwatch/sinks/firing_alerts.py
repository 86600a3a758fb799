"""Which alerts Alertmanager should have firing, worked out from the stored alerts alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from ringwatch.feeds.steps import Feed
from ringwatch.store.delivery import Heading
from ringwatch.tracking.alerts import SEVERITIES

_ENDINGS = ("ringwatch.group.dissolved", "ringwatch.health.recovered")


@dataclass
class Page:
    """One alert as Alertmanager sees it: a group or a health condition, at one severity."""

    subject: str
    severity: str
    opened: Heading
    latest: Heading  # its words and its link are sent
    resolved: bool = False


class FiringAlerts:
    def __init__(self, least: str, history: Mapping[Feed, int]) -> None:
        """An alert that was older than its detector's `history` when stored opens no page."""
        self._least, self._history = SEVERITIES.index(least), history
        self.seq = 0
        self.all: dict[tuple[str, str], Page] = {}
        self._firing: dict[str, Page] = {}

    def read(self, alert: Heading) -> None:
        self.seq = alert.seq
        if alert.type == "ringwatch.group.merged":
            for parent in (alert.parents or "").split(","):
                self._resolve(parent, alert)
        if alert.type in _ENDINGS or not alert.deliver:
            self._resolve(alert.subject, alert)
            return
        page = self._firing.get(alert.subject)
        # Severity is a label, so a change would page anew. That is right only when it rises.
        least = SEVERITIES.index(page.severity) + 1 if page else self._least
        old = alert.detector and alert.stored_at - alert.time > self._history[alert.detector]
        if SEVERITIES.index(alert.severity) >= least and not old:
            self._resolve(alert.subject, alert)
            page = Page(alert.subject, alert.severity, alert, alert)
            self._firing[alert.subject] = self.all[alert.subject, alert.severity] = page
        elif page:
            page.latest = alert

    def forget_resolved(self, up_to: int, before: int) -> None:
        """Drop pages that an alert no later than `up_to` resolved before this time."""
        self.all = {
            key: page
            for key, page in self.all.items()
            if not page.resolved or page.latest.seq > up_to or page.latest.stored_at >= before
        }

    def _resolve(self, subject: str, alert: Heading) -> None:
        if page := self._firing.pop(subject, None):
            page.resolved, page.latest = True, alert
