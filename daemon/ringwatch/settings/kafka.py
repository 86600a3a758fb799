"""The `[kafka]` settings."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ringwatch.catalog import FEEDS
from ringwatch.limits import MAX_MESSAGE_BYTES
from ringwatch.settings.section import Duration, Section

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})")


def _check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("a topic's name is 1 to 249 letters, digits, dots, dashes or underscores")
    return name


Topic = Annotated[str, AfterValidator(_check_topic)]


class KafkaSettings(Section):
    brokers: str = "127.0.0.1:9092"
    """Bootstrap servers, as HOST:PORT with commas between them."""
    returns_topic: Topic = "ringwatch.returns"
    """The topic of returns."""
    holdings_topic: Topic = "ringwatch.holdings"
    """The topic of holdings."""
    trades_topic: Topic = "ringwatch.trades"
    """The topic of trades."""
    alerts_topic: Topic = "ringwatch.alerts"
    """The topic to which alerts go."""
    rejects_topic: Topic = "ringwatch.rejects"
    """The topic to which records go that cannot be used."""
    partitions: int = Field(4, ge=1, le=1000)
    """Partitions of an input topic that `publish` creates."""
    group: str = Field("ringwatch", min_length=1)
    """The consumer group under which offsets are committed, for lag monitors only."""
    connect_timeout: Duration = timedelta(seconds=5)
    """How long one attempt to reach the brokers may take. The daemon then tries again."""
    quiet: Duration = timedelta(seconds=5)
    """The silence that closes a bar which looks complete, or which a later bar has followed."""
    quiet_returns: Duration = timedelta(minutes=10)
    """The least silence that closes an incomplete bar of returns. Longer pauses are learned."""
    quiet_holdings: Duration = timedelta(seconds=20)
    """The same for holdings. It is shorter, because a day with few updates is normal."""
    quiet_trades: Duration = timedelta(minutes=2)
    """The same for trades."""
    complete_share: float = Field(0.9, ge=0, le=1)
    """A bar is incomplete while it has less than this share of the usual number of values."""
    accept_gaps: bool = False
    """Go on from the oldest record there is, after records were lost or a topic was recreated."""
    max_reject_bytes: int = Field(MAX_MESSAGE_BYTES + 2**20, ge=10_000, lt=2**31)
    """A longer reject is cut short, like one that its topic refuses. For Event Hubs: 1000000."""
    tls: bool = False
    """Encrypt connections, and check the brokers' certificates and host names."""
    ca_file: Path | None = None
    """The PEM certificates to trust. By default, the system's."""
    cert_file: Path | None = None
    """A PEM client certificate, for brokers that ask for one."""
    key_file: Path | None = None
    """The client certificate's unencrypted PEM key, unless `cert_file` holds it too."""
    sasl: Literal["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"] | None = None
    """The SASL mechanism with which to log in. Without `tls`, `PLAIN` exposes the password."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password. Set it as `RINGWATCH_KAFKA__PASSWORD`, or use `password_file`."""
    password_file: Path | None = None
    """A file that holds the SASL password. It is read again at each new connection attempt."""

    @field_validator("brokers")
    @classmethod
    def _check_brokers(cls, written: str) -> str:
        addresses = [address.strip() for address in written.split(",")]
        for address in addresses:
            parts = _ADDRESS.fullmatch(address)
            if not parts or not 0 < int(parts[1]) < 2**16:
                raise ValueError("write HOST:PORT, with commas between several")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len({*self.topics.values(), self.alerts_topic, self.rejects_topic}) < len(FEEDS) + 2:
            raise ValueError("the topics must have different names")
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password and self.password_file:
            raise ValueError("give password or password_file, not both")
        login = (self.sasl, self.username, self.password or self.password_file)
        if any(login) and not all(login):
            raise ValueError("a login needs sasl, username, and password or password_file")
        return self

    @property
    def cuts_topic(self) -> str:
        return f"{self.alerts_topic}.cuts"

    @property
    def topics(self) -> dict[str, str]:
        return {feed: getattr(self, f"{feed}_topic") for feed in FEEDS}
