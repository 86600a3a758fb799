"""An investigator's questions: where one account stands, and whether several are related."""

from collections.abc import Iterable, Sequence
from typing import Any

from ringwatch.bars import format_time
from ringwatch.detectors.analysis import Members, TooLittleData
from ringwatch.engine.ingestion import Market
from ringwatch.engine.runner import DetectorRunner
from ringwatch.errors import UserError
from ringwatch.feeds.snapshot import Snapshot
from ringwatch.limits import MAX_COMPARED
from ringwatch.reference import Account, Reference
from ringwatch.tracking.alerts import p_values
from ringwatch.tracking.groups import live_groups
from ringwatch.tracking.relations import Relations

# Several detectors test the set, and a wrong yes does harm, so this is stricter than is usual.
_RELATED_BELOW = 0.001


def explain(account: str, runners: Iterable[DetectorRunner], market: Market) -> dict[str, Any]:
    detectors = {runner.name: _explain(account, runner, market) for runner in runners}
    return _named(account, market.reference) | {"detectors": detectors}


def compare(
    accounts: Sequence[str], runners: Iterable[DetectorRunner], market: Market
) -> dict[str, Any]:
    members = tuple(sorted({account.strip() for account in accounts}))
    if not 2 <= len(members) <= MAX_COMPARED:
        raise UserError(f"name from 2 to {MAX_COMPARED} different accounts to compare")
    snapshots = [view.snapshot(view.newest) for view in market.views.values()]
    if unknown := [m for m in members if not _is_known(m, filter(None, snapshots))]:
        raise UserError(
            f"there is no recent data for {', '.join(map(repr, unknown))}. "
            "Ids are text, so case and leading zeros count."
        )
    detectors = {runner.name: _compare(members, runner, market) for runner in runners}
    statuses = {part["status"] for part in detectors.values()}
    related = "related" in statuses if statuses - {"unknown"} else None
    named = [_named(member, market.reference) for member in members]
    return {"accounts": named, "related": related, "detectors": detectors}


def _explain(account: str, runner: DetectorRunner, market: Market) -> dict[str, Any]:
    time, nearest = market.time(runner.entry.feeds), list[dict[str, Any]]()
    snapshots = [] if time is None else runner.snapshots(market, time)
    status, reason = "unknown", f"There are no {runner.entry.feeds[0]} for this account."
    if time is not None and _is_known(account, snapshots):
        try:
            analysis = runner.analysis(market, time)
            left_out = analysis.left_out.get(account)
            if all(snapshot.last_bar(account) is None for snapshot in snapshots):
                left_out = next(filter(None, (s.left_out_because(account) for s in snapshots)))
            status, reason = ("left_out", left_out.sentence) if left_out else ("watched", "")
            for other, similarity in () if left_out else analysis.nearest(account):
                likeness = {"similarity": round(float(similarity), 3)}
                nearest.append(_named(other, market.reference) | likeness)
        except TooLittleData as why:
            status, reason = "left_out", str(why)
    groups = [
        {
            "group": group.id,
            "case": group.case,
            "pattern": group.pattern,
            "members": [m for m in group.members if group.joined_at[m] <= time],
            "since": format_time(group.joined_at[account]),
        }
        for group in live_groups(runner.state.groups)
        if time is not None and group.joined_at.get(account, time + 1) <= time
    ]
    as_of = None if time is None else format_time(time)
    answer = {"status": status, "reason": reason or None, "time": as_of}
    return answer | {"groups": groups, "nearest": nearest}


def _compare(members: Members, runner: DetectorRunner, market: Market) -> dict[str, Any]:
    time = market.time(runner.entry.feeds)
    answer: dict[str, Any] = dict.fromkeys(
        ("time", "p_value", "log10_p", "pattern", "explained_by")
    )
    answer |= {"status": "unknown", "evidence": {}}
    if time is None:
        return answer | {"summary": f"There are no {runner.entry.feeds[0]}."}
    answer["time"] = format_time(time)
    try:
        log10_p, evidence, pattern, explained_by = runner.analysis(market, time).compare(members)
    except TooLittleData as why:
        return answer | {"summary": str(why)}
    if log10_p is None:
        return answer | {"summary": evidence.observation}
    significant = 10**log10_p < _RELATED_BELOW
    known = explained_by or Relations(market.reference).explain(members, pattern)
    return answer | {
        "status": "unrelated" if not significant else "explained" if explained_by else "related",
        **p_values(log10_p),
        "pattern": pattern,
        "explained_by": known if significant else None,
        "summary": f"These {len(members)} accounts {evidence.observation}.",
        "evidence": evidence.details,
    }


def _is_known(account: str, snapshots: Iterable[Snapshot]) -> bool:
    return any(s.last_bar(account) is not None or s.left_out_because(account) for s in snapshots)


def _named(account: str, reference: Reference) -> dict[str, Any]:
    return {"account": account, **reference.accounts.get(account, Account())._asdict()}
