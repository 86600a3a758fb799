"""An alert: a CloudEvent with its wording, severity and frozen evidence."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import msgspec

from ringwatch import __version__
from ringwatch.bars import format_short, format_time
from ringwatch.detectors.detection import Evidence, Finding, Members
from ringwatch.feeds.steps import Feed
from ringwatch.tracking.groups import Change, Kind, content_id
from ringwatch.tracking.matching import GroupIndex

MAX_ALERT_BYTES = 60 * 1024  # leaves room under 64 KiB for a sink's own envelope
SEVERITIES = ("info", "warning", "critical")


@dataclass(frozen=True)
class Alert:
    id: str
    type: str
    time: int
    subject: str  # the group's id, or what a health alert is about
    data: dict[str, Any]  # has at least `severity` and `summary`
    detector: Feed | None = None  # None for a health alert
    members: Members = ()  # all of them, even when `data` lists only some
    parents: tuple[str, ...] = ()
    held: bool = False

    def to_json(self) -> bytes:
        return msgspec.json.encode(
            {
                "specversion": "1.0",
                "id": self.id,
                "source": "ringwatch",
                "subject": self.subject,
                "type": self.type,
                "time": format_time(self.time),
                "datacontenttype": "application/json",
                "data": self.data,
            }
        )


@dataclass(frozen=True)
class AlertWriter:
    """Writes the alerts of one run."""

    detector: Feed
    time: int
    describe: Callable[[Finding], Evidence]
    second_opinion: GroupIndex  # the other detector's live groups
    critical_margin: float
    settings_hash: str
    issued: Set[str]  # by earlier runs at the same time

    def write(self, change: Change, suppressed: str | None) -> Alert:
        group, finding = change.group, change.finding
        observation, details = self.describe(finding) if finding else ("", {})
        agreeing = [
            other.id
            for other, shared in self.second_opinion.overlapping(group.members)
            if 2 * shared >= min(len(other.members), len(group.members))
        ]
        data = {
            "group": group.id,
            "case": "c" + group.id[1:],
            "detector": self.detector,
            "pattern": "together",
            "priority": round(min(-group.log10_p, 100)),
            "members": list(group.members),
            "member_count": len(group.members),
            "joined": list(change.joined),
            "left": list(change.left),
            "parents": list(change.parents),
            "severity": self._severity(change, bool(agreeing)),
            "suppressed": suppressed,
            "summary": _summary(change, observation),
            "evidence": {
                "p_value": float(f"{10.0 ** min(group.log10_p, 0):.3g}"),
                "log10_p": round(float(group.log10_p), 2),
                "first_seen": format_time(group.formed_at),
                "last_seen": format_time(group.seen_at),
                **details,
                "corroborated_by": agreeing,
                "version": __version__,
                "settings_hash": self.settings_hash,
            },
        }
        kind = f"ringwatch.group.{change.kind}"
        key = content_id(32, self.detector, kind, self.time, group.members)
        while key in self.issued:  # late records undid a change and made it again
            key = content_id(32, key)
        return Alert(
            id=key,
            type=kind,
            time=self.time,
            subject=group.id,
            data=_within_size(data),
            detector=self.detector,
            members=group.members,
            parents=change.parents,
            held=change.kind is Kind.EXISTING or suppressed is not None,
        )

    def _severity(self, change: Change, corroborated: bool) -> str:
        if change.finding is None or change.explained or (change.left and not change.joined):
            return "info"
        # A ring is caught just as it passes the test, so a narrow margin must still be a warning.
        strong = corroborated or change.finding.margin >= self.critical_margin
        return "critical" if strong else "warning"


def _summary(change: Change, observation: str) -> str:
    size = len(change.group.members)
    if change.finding is None:
        last_seen = format_short(change.group.seen_at)
        return f"These {size} accounts have not been seen as a group since {last_seen}."
    moves = [(change.joined, "joined"), (change.left, "left")]
    moved = " and ".join(f"{_accounts(who)} {verb}" for who, verb in moves if who)
    opening = {
        Kind.GREW: f"After {moved}, these",
        Kind.SHRANK: f"After {moved}, these",
        Kind.MERGED: f"After {len(change.parents)} groups merged, these",
        Kind.SPLIT: "After their group split, these",
    }.get(change.kind, "Once again, these" if change.comeback else "These")
    seen = len(set(change.finding.members).intersection(change.group.members))
    if seen < size:
        opening = opening.replace("These", "these").replace("these", f"{seen} of these")
    return f"{opening} {size} accounts {observation}."


def _accounts(accounts: Sequence[str]) -> str:
    return f"{len(accounts)} account{'s' * (len(accounts) > 1)}"


def _within_size(data: dict[str, Any]) -> dict[str, Any]:
    """Halve the bulkiest lists until the alert fits. The evidence gives way before the members."""
    evidence, shortened = data["evidence"], set()
    while _size(data) > MAX_ALERT_BYTES:
        bulky = {key: _size(value) for key, value in evidence.items()}
        key = max(bulky, key=bulky.__getitem__)
        if _size(evidence) > MAX_ALERT_BYTES // 4:
            value = evidence[key]
            evidence[key] = value[: len(value) // 2] if isinstance(value, list) else None
            shortened.add(f"evidence.{key}")
        else:
            key = max(("members", "joined", "left", "parents"), key=lambda key: _size(data[key]))
            data[key] = data[key][: len(data[key]) * 3 // 4]
            shortened.add(key)
        data["shortened"] = sorted(shortened)
    return data


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
