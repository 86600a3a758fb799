"""An alert: a CloudEvent with its wording, severity and frozen evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ringwatch import __version__
from ringwatch.bars import format_short, format_time
from ringwatch.detectors.analysis import Analysis, Evidence, Members
from ringwatch.tracking.cases import Cases
from ringwatch.tracking.groups import Change, Group, Kind, content_id
from ringwatch.tracking.holdback import Verdict
from ringwatch.tracking.priority import rank
from ringwatch.tracking.relations import Relations

MAX_ALERT_BYTES = 60 * 1024  # leaves room under 64 KiB for a sink's own envelope
_MOST_NAMED = 30  # instruments and affiliations
SEVERITIES = ("info", "warning", "critical")


@dataclass(frozen=True)
class Alert:
    id: str
    type: str
    time: int
    subject: str  # the group's id, or what a health alert is about
    data: dict[str, Any]  # has at least `severity` and `summary`
    detector: str | None = None  # None for a health alert
    members: Members = ()  # all of them, even when `data` lists only some
    parents: tuple[str, ...] = ()
    held: bool = False

    def to_json(self, source: str = "ringwatch") -> bytes:
        return msgspec.json.encode(
            {
                "specversion": "1.0",
                "id": self.id,
                "source": source,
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

    detector: str
    time: int
    analysis: Analysis
    relations: Relations
    cases: Cases
    critical_margin: float
    settings_hash: str
    issued: list[str]  # ids given out at this time, to which each new one is added

    def write(self, verdict: Verdict) -> tuple[Group, Alert]:
        """The alert, and its group with a case."""
        group = self.cases.assign(verdict.change)
        change = replace(verdict.change, group=group)
        evidence = Evidence("", {})
        if change.finding:
            newcomers = () if change.kind is Kind.FORMED else change.joined
            evidence = self.analysis.describe(change.finding, newcomers)
        agreeing = self.cases.corroborating(group)
        parties = len(self.relations.parties(group.members, group.pattern))
        ranking = rank(verdict, parties, bool(agreeing), self.critical_margin)
        data = {
            "group": group.id,
            "case": group.case,
            "detector": self.detector,
            "pattern": group.pattern.value,
            "members": list(group.members),
            "member_count": len(group.members),
            "sides": group.sides,
            "joined": list(change.joined),
            "left": list(change.left),
            "parents": list(change.parents),
            "affiliations": self.relations.affiliations(group.members)[:_MOST_NAMED],
            "instruments": list(evidence.instruments[:_MOST_NAMED]),
            "severity": ranking.severity,
            "priority": ranking.priority,
            "priority_reason": ranking.reason,
            "suppressed": verdict.suppressed,
            "summary": _summary(change, evidence.observation),
            "evidence": {
                **p_values(group.log10_p),
                "first_seen": format_time(group.formed_at),
                "last_seen": format_time(group.seen_at),
                **_with_dates(evidence.details, group),
                **({"existing_because": why} if (why := verdict.existing_because) else {}),
                "corroborated_by": agreeing,
                "version": __version__,
                "settings_hash": self.settings_hash,
            },
        }
        kind = f"ringwatch.group.{change.kind}"
        # The records decide the rest, so one id has one content even after a backup is restored.
        accounts, instruments = (
            self.relations.reference.accounts,
            self.relations.reference.instruments,
        )
        facts = [*map(accounts.get, group.members), *map(instruments.get, evidence.instruments)]
        inputs = __version__, self.settings_hash, facts, group.id, verdict.suppressed
        key = content_id(32, self.detector, kind, self.time, group.members, inputs)
        while key in self.issued:  # late records undid a change and made it again
            key = content_id(32, key)
        self.issued.append(key)
        return group, Alert(
            id=key,
            type=kind,
            time=self.time,
            subject=group.id,
            data=_within_size(data),
            detector=self.detector,
            members=group.members,
            parents=change.parents,
            held=verdict.held,
        )


def p_values(log10_p: float) -> dict[str, float]:
    p_value = float(f"{10.0 ** min(log10_p, 0):.3g}")
    return {"p_value": p_value, "log10_p": round(float(log10_p), 2)}


def _with_dates(details: dict[str, Any], group: Group) -> dict[str, Any]:
    """The evidence, with the time at which each member joined."""
    if "members" not in details:
        return details
    since = {member: format_time(time) for member, time in group.joined_at.items()}
    members = [each | {"since": since.get(each["account"])} for each in details["members"]]
    return details | {"members": members}


def _summary(change: Change, observation: str) -> str:
    size = len(change.group.members)
    if change.finding is None:
        last_seen = format_short(change.group.seen_at)
        return f"These {size} accounts have not been seen as a group since {last_seen}."
    moves = [(change.joined, "joined"), (change.left, "left")]
    moved = " and ".join(f"{_accounts(who)} {verb}" for who, verb in moves if who)
    again = f"Once again, after {moved}, these" if moved else "Once again, these"
    opening = {
        Kind.GREW: f"After {moved}, these",
        Kind.SHRANK: f"After {moved}, these",
        Kind.MERGED: f"After {len(change.parents)} groups merged, these",
        Kind.SPLIT: "After their group split, these",
    }.get(change.kind, again if change.comeback else "These")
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
        elif _size(data["sides"]) > _size(data["members"]):
            data["sides"] = dict(list(data["sides"].items())[: len(data["sides"]) // 2])
            shortened.add("sides")
        else:
            key = max(("members", "joined", "left", "parents"), key=lambda key: _size(data[key]))
            data[key] = data[key][: len(data[key]) * 3 // 4]
            shortened.add(key)
        data["shortened"] = sorted(shortened)
    return data


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
