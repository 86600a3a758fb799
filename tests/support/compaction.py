"""Having the broker compact a topic."""

from harness.daemon import wait_for
from harness.topics import read_topic, send
from ringwatch.kafka_client import open_admin

EAGER = {
    "cleanup.policy": "compact",
    "segment.ms": "1",
    "delete.retention.ms": "0",
    "min.cleanable.dirty.ratio": "0",
}


def create_compacted(kafka, topic):
    with open_admin(kafka) as admin:
        wanted = {topic: {"num_partitions": 1, "configs": EAGER}}
        admin.create_topics(wanted, wait_for_metadata=True)


def compact_until(kafka, topic, filler, done):
    """Only closed segments are compacted, and only when there is something new in them."""

    def compacted():
        send(kafka, topic, [filler], key=b"filler")
        return done([record for record in read_topic(kafka, topic) if record.key != b"filler"])

    wait_for(compacted)
