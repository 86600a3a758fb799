"""An account's groups and nearest accounts, or why it is being left out."""

from collections.abc import Iterable
from typing import Any

from ringwatch.bars import format_time
from ringwatch.detectors.detection import Standing
from ringwatch.engine.watch import Watch
from ringwatch.feeds.snapshot import place_of
from ringwatch.reference import Account, Reference
from ringwatch.tracking.tracker import live_groups


def explain(account: str, watches: Iterable[Watch], reference: Reference) -> dict[str, Any]:
    return _named(account, reference) | {
        "detectors": {watch.feed: _under(watch, account, reference) for watch in watches}
    }


def _under(watch: Watch, account: str, reference: Reference) -> dict[str, Any]:
    snapshot, standing = watch.snapshot, None
    if snapshot is not None:
        if place_of(snapshot, account) >= 0:
            standing = watch.detector.explain(snapshot, watch.context(reference), account)
        elif reason := getattr(snapshot, "left_out", {}).get(account):
            standing = Standing(reason, [])
    if standing is None:
        status, sentence = "unknown", f"There are no {watch.feed} for this account."
    elif standing.left_out:
        status, sentence = "left_out", standing.left_out.sentence
    else:
        status, sentence = "watched", None
    return {
        "status": status,
        "reason": sentence,
        "time": snapshot and format_time(snapshot.time),
        "groups": [
            {"group": group.id, "members": group.members, "since": format_time(group.formed_at)}
            for group in live_groups(watch.casebook.groups)
            if account in group.members
        ],
        "nearest": [
            _named(other, reference) | {"similarity": round(float(similarity), 3)}
            for other, similarity in (standing.nearest if standing else ())
        ],
    }


def _named(account: str, reference: Reference) -> dict[str, Any]:
    return {"account": account, **reference.accounts.get(account, Account())._asdict()}
