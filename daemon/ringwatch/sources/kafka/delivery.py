"""From decoded records to the engine's steps: batches, and rejects for what cannot be used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ringwatch.feeds.decoding import Decoded, Record
from ringwatch.feeds.rules import brief, name_some
from ringwatch.feeds.steps import Batch, Rejected, Step
from ringwatch.limits import MAX_MESSAGE_BYTES

Refuse = Callable[[Batch], dict[int, str]]  # gives the accounts past the feed's limit, by item
Repeats = Callable[[Batch], int]  # counts the items of a closed bar that are no news to the feed
# What is kept of a message that is too long for the rejects topic as well.
_EXCERPT_BYTES = 4096


@dataclass(frozen=True)
class Delivery:
    feed: str
    topic: str
    refuse: Refuse
    repeats: Repeats

    def deliver_all(self, taken: Sequence[tuple[Decoded, int]]) -> list[Step]:
        """Each comes with its partition. They are looked at singly only if one has a reject."""
        if not any(decoded.flaw for decoded, _ in taken):
            joined = _join_batches(d.batch for d, _ in taken if d.batch and d.batch.size)
            if not any(self.refuse(step) for step in joined if isinstance(step, Batch)):
                return joined
        return _join_batches(step for each in taken for step in self.deliver(*each))

    def deliver(self, decoded: Decoded, partition: int) -> list[Step]:
        batch = decoded.batch
        refused = self.refuse(batch) if batch else {}
        if batch and refused:
            batch = batch.keep(~np.isin(np.arange(batch.size), list(refused)))
        steps: list[Step] = [batch] if batch and batch.size else []
        if len(decoded.records) > 1:
            reasons = {index: self._no_room([account]) for index, account in refused.items()}
        elif refused:
            accounts = list(dict.fromkeys(refused.values()))
            reasons = {0: f"{self._no_room(accounts)}; {decoded.flaw}".rstrip("; ")}
        else:
            reasons = {0: decoded.flaw} if decoded.flaw else {}
        steps += [self._reject(partition, decoded.records[i], why) for i, why in reasons.items()]
        return steps

    def _no_room(self, accounts: list[str]) -> str:
        named = name_some([brief(account) for account in accounts])
        return f"{self.feed}.max_accounts is reached, so there is no room for {named}"

    def _reject(self, partition: int, record: Record, reason: str) -> Rejected:
        offset, key, value = record
        if len(key or b"") + len(value or b"") > MAX_MESSAGE_BYTES:
            key, value = key and key[:_EXCERPT_BYTES], value and value[:_EXCERPT_BYTES]
            reason += f"; only its first {_EXCERPT_BYTES} bytes are kept here"
        return Rejected(self.feed, self.topic, partition, offset, reason, key, value)


def _join_batches(steps: Iterable[Step]) -> list[Step]:
    """Join neighbours, because the engine pays more for each batch than for each value."""
    joined: list[Step] = []
    for _, group in groupby(steps, _kind):
        alike = list(group)
        batches = [step for step in alike if isinstance(step, Batch)]
        joined += batches[0].join(batches) if len(batches) > 1 else alike
    return joined


def _kind(step: Step) -> tuple[int, int] | None:
    return (step.bar, id(step.accounts)) if isinstance(step, Batch) else None
