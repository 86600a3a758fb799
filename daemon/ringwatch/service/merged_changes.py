"""Several checkpoints' changes as one, which leaves the store as they would one by one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ringwatch.feeds.feed import Changes, Key
from ringwatch.store.state_store import FeedChanges

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def merge_changes(parts: Sequence[FeedChanges]) -> FeedChanges:
    last = parts[-1]
    if len(parts) == 1:
        return last
    references = (part.reference for part in reversed(parts) if part.reference is not None)
    return FeedChanges(
        {feed: _merge_data([part.data[feed] for part in parts]) for feed in last.data},
        {kind: _newest(part.ids[kind] for part in parts) for kind in last.ids},
        last.clocks,
        _newest(part.offsets for part in parts),
        [reject for part in parts for reject in part.rejects],
        next(references, None),
        _newest(part.source_memory for part in parts),
        [cut for part in parts for cut in part.cuts],
    )


def _merge_data(parts: Sequence[Changes]) -> Changes:
    """A blob is never written if a later part clears its key."""
    cleared: dict[Key, None] = {}
    added: list[tuple[Key, bytes]] = []
    for part in reversed(parts):
        added += [item for item in reversed(part.added) if item[0] not in cleared]
        cleared |= dict.fromkeys(part.cleared)
    return Changes(list(cleared), added[::-1])


def _newest(parts: Iterable[Mapping[_Key, _Value]]) -> dict[_Key, _Value]:
    return {key: value for part in parts for key, value in part.items()}
