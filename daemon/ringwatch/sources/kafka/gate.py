"""From a parcel to the engine's steps, leaving out accounts for which there is no room."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import Feed, Rejected, Step
from ringwatch.limits import MAX_MESSAGE_BYTES
from ringwatch.sources.kafka.fields import brief, name_some
from ringwatch.sources.kafka.parcel import Parcel, Record

Admit = Callable[[Feed, str], bool]
# What is kept of a message that is too long for the rejects topic as well.
_EXCERPT_BYTES = 4096


class Gate:
    def __init__(self, feed: Feed, topic: str, admit: Admit, memory: int) -> None:
        """An account that is let in is sure of its place for `memory` ms of event time."""
        self._feed, self._topic, self._admit, self._memory = feed, topic, admit, memory
        self._expires = 0
        self._accounts: Sequence[str] = ()
        self._admitted = np.zeros(0, np.bool_)  # by code, for batches that share those accounts

    def deliver(self, parcel: Parcel, partition: int) -> list[Step]:
        batch = parcel.batch
        refused: dict[int, str] = {}
        if isinstance(batch, ReturnBatch):
            batch, refused = self._screen_returns(batch)
        elif batch:
            batch, refused = self._screen_holdings(batch)
        steps: list[Step] = [batch] if batch and len(refused) < parcel.size else []
        if len(parcel.records) > 1:
            reasons = {index: self._no_room([account]) for index, account in refused.items()}
        elif refused:
            reasons = {0: f"{self._no_room(list(refused.values()))}; {parcel.flaw}".rstrip("; ")}
        else:
            reasons = {0: parcel.flaw} if parcel.flaw else {}
        steps += [self._reject(partition, parcel.records[i], why) for i, why in reasons.items()]
        return steps

    def _screen_returns(self, batch: ReturnBatch) -> tuple[ReturnBatch, dict[int, str]]:
        accounts, codes = batch.accounts, batch.codes
        if accounts is not self._accounts or batch.bar >= self._expires:
            self._accounts, self._admitted = accounts, np.zeros(0, np.bool_)
            self._expires = batch.bar + self._memory
        if len(self._admitted) < len(accounts):
            self._admitted = np.append(self._admitted, np.zeros(len(accounts), np.bool_))
        kept = self._admitted[codes]
        if kept.all():
            return batch, {}
        new = list(dict.fromkeys(codes[~kept].tolist()))
        self._admitted[new] = [self._admit(self._feed, accounts[code]) for code in new]
        kept = self._admitted[codes]
        refused = {index: accounts[codes[index]] for index in np.flatnonzero(~kept).tolist()}
        times, values = batch.times[kept], batch.values[kept]
        return replace(batch, codes=codes[kept], times=times, values=values), refused

    def _screen_holdings(self, batch: HoldingsBatch) -> tuple[HoldingsBatch, dict[int, str]]:
        refused = {
            index: update.account
            for index, update in enumerate(batch.updates)
            if not self._admit(self._feed, update.account)
        }
        kept = [update for index, update in enumerate(batch.updates) if index not in refused]
        return HoldingsBatch(batch.bar, kept), refused

    def _no_room(self, accounts: list[str]) -> str:
        named = name_some([brief(account) for account in accounts])
        return f"{self._feed}.max_accounts is reached, so there is no room for {named}"

    def _reject(self, partition: int, record: Record, reason: str) -> Rejected:
        offset, key, value = record
        if len(key or b"") + len(value or b"") > MAX_MESSAGE_BYTES:
            key, value = key and key[:_EXCERPT_BYTES], value and value[:_EXCERPT_BYTES]
            reason += f"; only its first {_EXCERPT_BYTES} bytes are kept here"
        return Rejected(self._feed, self._topic, partition, offset, reason, key, value)
