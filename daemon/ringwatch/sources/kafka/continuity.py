"""Checks that Kafka still has everything after the point that was reached."""

from uuid import UUID

import structlog

from ringwatch.errors import UserError
from ringwatch.sources.kafka.metadata import Metadata
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer

_REBUILD = "To rebuild from the topics instead, give an empty --state."
# An older broker has no ids. Format 1 stored the absent id of some as one of these words.
_UNKNOWN_IDS = ("", "None", str(UUID(int=0)))

log = structlog.get_logger()


def report_loss(loss: str, accept_gaps: bool, remedy: str = _REBUILD) -> None:
    if not accept_gaps:
        raise UserError(
            f"{loss}. To go on from the oldest record that Kafka has, start once with "
            f"RINGWATCH_KAFKA__ACCEPT_GAPS=true, and publish the missing data again. {remedy}"
        )
    log.error("going on despite a gap, because kafka.accept_gaps is set", loss=loss)


def describe_missing(
    metadata: Metadata, read_before: list[str], trades: str, accept_gaps: bool
) -> str:
    """What is wrong, if anything. A deployment may do without trades, or with nothing else."""
    lost = [topic for topic in read_before if topic not in metadata.topics and not accept_gaps]
    if trades not in metadata.topics:
        lost += sorted(metadata.denied - {*lost, *([trades] if metadata.topics else [])})
    return "; ".join(
        metadata.why_absent(topic)
        if topic in metadata.denied
        else f"topic {topic} has been deleted"
        for topic in lost
    )


def reconcile(
    topic: str,
    buffers: dict[int, PartitionBuffer],
    metadata: Metadata,
    accept_gaps: bool,
    *,
    reading: bool,
) -> bool:
    """Give each of the topic's partitions a buffer that can be read, and tell whether any changed.

    While a consumer is `reading`, it may be past the end that the metadata saw.
    """
    topic_id, count = metadata.topics[topic]
    for buffer in buffers.values():
        if not topic_id or buffer.topic_id in _UNKNOWN_IDS:  # as when the cluster is upgraded
            buffer.topic_id = topic_id
    if buffers and buffers[0].topic_id != topic_id:
        report_loss(f"topic {topic} was recreated, so the stored offsets are void", accept_gaps)
    for number in [number for number, buffer in buffers.items() if buffer.topic_id != topic_id]:
        del buffers[number]
    followed, changed = bool(buffers), len(buffers) < count
    for number in range(count):
        start, end = metadata.starts[topic, number], metadata.ends[topic, number]
        buffer = buffers.setdefault(number, PartitionBuffer(topic_id, 0 if followed else start))
        where = f"{topic} partition {number}"
        if buffer.read < start:
            loss = f"{where} lost offsets {buffer.read} to {start - 1} before they were read"
            report_loss(f"{loss}, probably to retention", accept_gaps)
        elif buffer.read > end and not reading:
            report_loss(f"{where} was read to offset {buffer.read}, but ends at {end}", accept_gaps)
        else:
            continue
        buffer.seek(start)
        changed = True
    return changed
