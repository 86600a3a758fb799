"""All that a case's page, or its exported file, shows."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from ringwatch.store import review
from ringwatch.store.queries import alerts, cases, groups, known_sets, reviews
from ringwatch.store.queries.alerts import AlertItem
from ringwatch.store.queries.paging import Page
from ringwatch.web.evidence_view import EvidenceView, view_evidence

_MOST_HISTORY = 12
_MOST_LATER = 4
_MOST_WHOLE = 10_000


class ShownAlert(NamedTuple):
    alert: groups.StoredAlert
    evidence: EvidenceView


class GroupRow(NamedTuple):
    group: groups.GroupRecord
    latest: AlertItem


@dataclass(frozen=True)
class CaseView:
    case: cases.Case
    alert: groups.StoredAlert  # the one whose evidence is shown
    group: groups.GroupRecord
    evidence: EvidenceView
    groups: list[GroupRow]
    history: list[AlertItem]
    log: Page[reviews.LogEntry]
    known_sets: list[known_sets.KnownSet]
    seen: int
    reach: review.Reach  # of a review from this page
    covered: dict[int, str]  # the alerts that it would change, with their states
    escalated: bool  # so that it takes a supervisor
    later: list[AlertItem]  # the most urgent of the open alerts since the one shown
    # Only in an export: the other groups' evidence, every alert as it was sent, and the settings.
    others: list[ShownAlert]
    events: list[dict[str, Any]]
    settings: dict[tuple[str, str], dict[str, Any] | None]  # by detector and hash


def current_alert(sql: Connection, case: str) -> str:
    """The alert that stands for a case: its lead, unless that one has no evidence."""
    lead = cases.load_case(sql, case).lead
    if lead.type.endswith("dissolved") or lead.state == "closed":
        return groups.newest_alert(sql, lead.group, with_evidence=True)
    return lead.id


def view_case(
    sql: Connection,
    key: str,
    *,
    covers: Literal["alert", "group", "case"] = "alert",
    whole: bool = False,
    export: bool = False,
) -> CaseView:
    whole = whole or export
    most = _MOST_WHOLE if whole else _MOST_HISTORY
    alert, evidence = _shown(sql, key, whole)
    number, group = cases.locate_case(sql, alert.case), groups.load_group(sql, alert.group)
    history = alerts.load_items(sql, cases.alerts_of_case(sql, number, most), members=0)
    records = [groups.load_group(sql, each) for each in cases.groups_of_case(sql, number)]
    newest = {groups.locate_alert(sql, each.newest_alert)[0]: each for each in records}
    rows = [GroupRow(newest[a.seq], a) for a in alerts.load_items(sql, list(newest), members=0)]
    through = {
        "alert": alert.seq,
        "group": groups.locate_alert(sql, group.newest_alert)[0],
        "case": history[0].seq,
    }[covers]
    own_case = groups.case_of_group(sql, group.id, before_mergers=True)
    reach = review.Reach(own_case if covers != "case" else alert.case, through)
    covered = review.covered(sql, reach)
    later = cases.waiting_after(sql, number, alert.seq, _MOST_LATER)
    others = [each.evidence_alert for each in records if export and each.id != group.id]
    events = [groups.load_event(sql, item.seq) for item in history if export]
    hashes = {
        (item.detector, (event["data"].get("evidence") or {}).get("settings_hash", "")): None
        for item, event in zip(history, events, strict=False)
    }
    return CaseView(
        case=cases.load_case(sql, alert.case),
        alert=alert,
        group=group,
        evidence=evidence,
        groups=rows,
        history=history,
        log=reviews.list_log(sql, reviews.LogFilters(case=alert.case), most),
        known_sets=known_sets.known_sets_with(sql, (who.account for who in alert.members)),
        seen=reviews.latest(sql).entry,
        reach=reach,
        covered=covered,
        escalated=review.is_escalated(sql, alert.case, covered),
        later=alerts.load_items(sql, later, members=0),
        others=[_shown(sql, other, whole) for other in others],
        events=events,
        settings={used: groups.load_settings(sql, used[1]) for used in hashes if used[1]},
    )


def _shown(sql: Connection, key: str, whole: bool) -> ShownAlert:
    alert = groups.load_alert(sql, key)
    data = alert.event["data"]
    return ShownAlert(
        alert, view_evidence(sql, alert.detector, data, alert.chart_data, alert.members, whole)
    )
