"""Notices when compaction has removed unread records that the surviving ones do not replace."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from ringwatch.feeds.decoding import Record
from ringwatch.sources.kafka.continuity import report_loss

log = structlog.get_logger()


class _Shape(msgspec.Struct):
    account: str = ""
    positions: msgspec.Raw = msgspec.Raw()
    weight: msgspec.Raw = msgspec.Raw()


class CompactionCheck:
    """For one partition. Compaction keeps the last record of each key, at its own offset."""

    def __init__(self, partition: Any, history_end: int, accept_gaps: bool) -> None:
        """Records before `history_end` predate the first start, so none of them was owed."""
        self._where = f"{partition.topic} partition {partition.partition}"
        self._history_end, self._accept_gaps = history_end, accept_gaps
        self._survivors_end = 0  # whatever replaced the removed records lies before this offset
        self._whole: set[bytes] = set()  # accounts whose whole portfolio has come since

    def note_gap(self, end: int) -> None:
        if not self._survivors_end:
            log.warning(f"compaction has removed records of {self._where} that were never read")
        self._survivors_end = end

    def check(self, records: Sequence[Record]) -> None:
        for offset, key, value in records:
            if offset >= self._survivors_end:
                self._whole.clear()
                return
            if key and self._is_fragment(offset, key, value):
                report_loss(
                    f"{self._where} is compacted, and its message at offset {offset} is keyed by "
                    "the account alone, so that account's earlier messages may be gone",
                    self._accept_gaps,
                    remedy="To prevent this, turn compaction off or use longer keys.",
                )
                return

    def _is_fragment(self, offset: int, key: bytes, value: bytes | None) -> bool:
        with suppress(ValueError, RecursionError):  # the decoder will reject it
            message = msgspec.json.decode(value, type=_Shape) if value else None
            if message is None or message.positions:
                self._whole.add(key)
            elif message.account.encode() == key and key not in self._whole:
                # A return or a trade is true by itself. One position is not the portfolio.
                return bool(message.weight) or offset >= self._history_end
        return False
