"""The one place that turns the `[kafka]` settings into clients."""

import logging
import ssl
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from uuid import UUID

from kafka import KafkaAdminClient, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from ringwatch.bars import MILLISECOND
from ringwatch.errors import UserError
from ringwatch.kafka_consumer import Consumer
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.tls import client_context

# These suit the strictest service, Azure Event Hubs. It hangs up on a request over 1,046,528 bytes,
# wants over 20 s to answer one, and silently drops a connection that is idle for 240 s.
_LARGEST_REQUEST = 1_020_000
_REQUEST_TIMEOUT_MS = 30_000
_IDLE_MS = 180_000
DELIVERY_SECONDS = 45
_HOSTED_MESSAGE_BYTES = 8 * 2**20  # what hosted clusters tend to allow a topic
_NO_TOPIC_ID = (None, UUID(int=0), str(UUID(int=0)))
_CONFIG_REFUSALS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


class Unreachable(UserError):
    """The brokers did not answer, or turned us away. A later attempt may work."""


class TopicInfo(NamedTuple):
    id: str  # empty if the broker has no topic ids, as before Kafka 2.8
    partitions: int


def open_consumer(settings: KafkaSettings, **overrides: Any) -> Any:
    """A consumer for partitions assigned by hand, which never moves an offset by itself."""
    options = {
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "metrics_enabled": False,
    }
    return _open(Consumer, settings, options | overrides)


def open_producer(settings: KafkaSettings, **overrides: Any) -> Any:
    """An idempotent producer. `flush()` hides failures, so check each future."""
    options = {
        "enable_idempotence": True,
        "max_request_size": _LARGEST_REQUEST,
        "max_block_ms": _REQUEST_TIMEOUT_MS // 2,
        "delivery_timeout_ms": DELIVERY_SECONDS * 1000,
        "metrics_enabled": False,
    }
    return _open(KafkaProducer, settings, options | overrides)


def close_producer(producer: Any) -> None:
    """Give up what is still unsent. Plain `close()` would wait for it, or raise."""
    try:
        producer.close(timeout=0)
    except errors.KafkaTimeoutError:  # its thread is still running, and would go on sending
        producer._sender.force_close()


def open_admin(settings: KafkaSettings) -> Any:
    return _open(KafkaAdminClient, settings, {})


def describe_topics(admin: Any, names: Iterable[str]) -> dict[str, TopicInfo]:
    """The topics that exist. Any other failure raises a KafkaError."""
    return _existing(admin.describe_topics(list(names)))


def describe_inputs(admin: Any, names: Iterable[str]) -> tuple[dict[str, TopicInfo], set[str]]:
    """The topics that exist and may be read, and the names of those that may not."""
    topics = admin.describe_topics(list(names))
    denied = {
        topic["name"]
        for topic in topics
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno
        or {"READ", "ALL"}.isdisjoint(topic.get("authorized_operations") or ["ALL"])
    }
    return _existing(topic for topic in topics if topic["name"] not in denied), denied


def _existing(topics: Iterable[dict[str, Any]]) -> dict[str, TopicInfo]:
    found = {}
    for topic in topics:
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            topic_id = "" if topic.get("topic_id") in _NO_TOPIC_ID else str(topic["topic_id"])
            found[topic["name"]] = TopicInfo(topic_id, len(topic["partitions"]))
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error(topic["name"])
    return found


def create_topics(
    settings: KafkaSettings, *names: str, partitions: int = 1, message_bytes: int | None = None
) -> dict[str, TopicInfo]:
    """Create those that are missing, for messages as near to `message_bytes` as is allowed."""
    with open_admin(settings) as admin:
        try:
            found = describe_topics(admin, names)
            missing = sorted(set(names) - found.keys())
            for name in missing:
                _create_topic(admin, name, partitions, message_bytes)
            admin.wait_for_topics(missing)
            return describe_topics(admin, names) if missing else found
        except errors.KafkaError as error:
            raise Unreachable(f"cannot find or create {', '.join(names)}: {error}") from None


def _create_topic(admin: Any, name: str, partitions: int, message_bytes: int | None) -> None:
    configs = {"max.message.bytes": str(message_bytes)} if message_bytes else {}
    wanted = {name: {"num_partitions": partitions, "configs": configs}}
    (answer,) = admin.create_topics(wanted, raise_errors=False)["topics"]
    error = errors.for_code(answer["error_code"])
    if message_bytes and error in _CONFIG_REFUSALS:
        smaller = _HOSTED_MESSAGE_BYTES if message_bytes > _HOSTED_MESSAGE_BYTES else None
        _create_topic(admin, name, partitions, smaller)
    elif error not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise error(answer["error_message"])


class _Connections(KafkaConnectionManager):  # type: ignore[misc]  # kafka-python has no types
    """Keeps why the first connection failed, which kafka-python reports only as a timeout."""

    def __init__(self, selector: Any, /, **config: Any) -> None:
        super().__init__(selector, **config)
        # The option of this name never gets here, and asking about a topic would create it.
        self.cluster.config["allow_auto_create_topics"] = False
        self.failure: BaseException | None = None
        self._patience = config["bootstrap_timeout_ms"] / 1000

    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        if self.failure is None:
            connection.init_future.add_errback(setattr, self, "failure")
        # Its TLS handshake has no time limit, so a frozen broker would hold it for ever.
        silence = errors.KafkaConnectionError("no answer")
        timer = self._net.call_later(self._patience, lambda: connection.close(silence))
        await super()._connect(node, connection, **options)
        self._net.cancel(timer)


def _open(kind: Callable[..., Any], settings: KafkaSettings, options: dict[str, Any]) -> Any:
    # Its debug lines hold passwords and whole records.
    logger = logging.getLogger("kafka")
    logger.setLevel(max(logger.level, logging.INFO))
    started = []

    def start_network(**config: Any) -> Any:
        selector = NetworkSelector(**config)
        connections = _Connections(selector, **config)
        started.append((KafkaNetClient(selector, connections), connections))
        return started[0][0]

    shared = {
        "bootstrap_servers": settings.brokers,
        "client_id": "ringwatch",
        "bootstrap_timeout_ms": settings.connect_timeout // MILLISECOND,
        "request_timeout_ms": _REQUEST_TIMEOUT_MS,
        "metadata_max_age_ms": _IDLE_MS,
        "connections_max_idle_ms": _IDLE_MS,
        "reconnect_backoff_max_ms": 1000,
        "kafka_client": start_network,
    }
    try:
        return kind(**shared | security_options(settings) | options)
    except errors.KafkaError as error:
        if not started:
            raise
        network, connections = started[0]
        cause = connections.failure or error
        network.close()  # a constructor that fails leaves its thread and sockets open
        advice = "Check that it is running, and the settings kafka.brokers and kafka.tls"
        if settings.sasl:  # kafka-python may drop the refusal that comes just before a hang-up
            advice += ". A broker also hangs up on a wrong username or password"
        message = f"cannot connect to Kafka at {settings.brokers}: {cause}. {advice}."
        raise Unreachable(message) from None


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    """Reads the certificates and the password. UserError if one cannot be read."""
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {"security_protocol": protocol}
    if settings.tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.sasl:
        options["security_protocol"] = f"SASL_{protocol}"
        options["sasl_mechanism"] = settings.sasl
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = _password(settings)
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    reading = "ca_file"
    try:
        context = client_context(settings.ca_file)
        if settings.cert_file:
            reading = "cert_file and its unencrypted key"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UserError(f"cannot read kafka.{reading} as PEM: {error}") from None
    return context


def _password(settings: KafkaSettings) -> str:
    if settings.password_file is None:
        return settings.password.get_secret_value() if settings.password else ""
    try:
        return settings.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot read kafka.password_file: {error}") from None
    except UnicodeError:  # whose message would quote part of the password
        raise UserError("kafka.password_file is not UTF-8 text") from None
