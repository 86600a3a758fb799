"""The `[sinks]`, `[health]`, `[backup]` and `[log]` settings."""

import base64
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ringwatch.errors import UserError
from ringwatch.settings.section import Duration, Section

Severity = Literal["info", "warning", "critical"]
_SHORTEST_KEY = 16
_OWN_LABELS = {"alertname", "group", "detector", "severity", "condition", "about"}


def _check_url(url: SecretStr) -> SecretStr:
    """No message quotes the address, because it may hold a secret."""
    text = url.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in text or not text.isprintable():
        raise ValueError("write an address that starts with http:// or https://")
    return SecretStr(text)


Url = Annotated[SecretStr, AfterValidator(_check_url)]


def _read_secret(given: SecretStr | None, file: Path | None) -> SecretStr:
    if file is None:
        return given or SecretStr("")
    try:
        return SecretStr(file.read_text("utf-8-sig", errors="replace").strip())
    except OSError as error:
        raise UserError(f"cannot read a sink's secret: {error}") from None


def host_and_port(url: SecretStr) -> str:
    """The part of an address that may be shown."""
    return urlsplit(url.get_secret_value()).netloc.rpartition("@")[2]


class HttpSinkSettings(Section):
    min_severity: Severity = "info"
    """Alerts of a lower severity are not sent here."""
    timeout: Duration = timedelta(seconds=15)
    """How long one request may take in all, from connecting to the end of the answer."""
    ca_file: Path | None = None
    """The PEM certificates to trust. By default, the system's."""


class WebhookSettings(HttpSinkSettings):
    url: Url | None = None
    """Where to post. It is treated as a secret, and may hold a user and password."""
    url_file: Path | None = None
    """A file that holds the address."""
    secret: SecretStr | None = None
    """The signing secret: `whsec_` and base64. To rotate, give several with spaces between."""
    secret_file: Path | None = None
    """A file that holds the signing secret. It is read again for each delivery."""
    backfill: bool = False
    """When this webhook is first seen, send it the alerts that are already stored."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if bool(self.url) == bool(self.url_file):
            raise ValueError("give one of url and url_file")
        if bool(self.secret) == bool(self.secret_file):
            raise ValueError("give one of secret and secret_file")
        return self

    def read_url(self) -> str:
        try:
            return _check_url(_read_secret(self.url, self.url_file)).get_secret_value()
        except ValueError as error:
            raise UserError(f"in {self.url_file}, {error}") from None

    def read_keys(self) -> list[bytes]:
        written = _read_secret(self.secret, self.secret_file).get_secret_value().split()
        encoded = [secret.removeprefix("whsec_").rstrip("=") for secret in written]
        try:
            keys = [base64.b64decode(e + "=" * (-len(e) % 4), validate=True) for e in encoded]
        except ValueError:
            keys = []
        if min(map(len, keys), default=0) < _SHORTEST_KEY:
            raise UserError(
                f"a webhook's secret is whsec_ and at least {_SHORTEST_KEY} bytes in base64: "
                '`echo "whsec_$(openssl rand -base64 32)"` makes one'
            )
        return keys


class AlertmanagerSettings(HttpSinkSettings):
    urls: tuple[Url, ...] = ()
    """Every instance, such as `["http://127.0.0.1:9093"]`. Each may hold a user and password."""
    token_file: Path | None = None
    """A file that holds a bearer token. It is read again for each delivery."""
    labels: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], str] = Field(
        default_factory=dict
    )
    """Labels to add to every alert, such as `{market = "equities"}`."""
    resend: Duration = timedelta(minutes=1)
    """How often what is firing is sent again."""
    lease: Duration = timedelta(hours=6)
    """How long Alertmanager keeps an alert firing without hearing from Ringwatch."""
    returns_history: Duration = timedelta(days=14)
    """A returns alert whose bar ended longer ago than this is history, and notifies no one."""
    holdings_history: Duration = timedelta(days=130)
    """The same for holdings, which are often reported weeks after their date."""
    trades_history: Duration = timedelta(days=14)
    """The same for trades. A detector that reads several feeds takes the longest."""

    @field_validator("urls", mode="before")
    @classmethod
    def _split_urls(cls, written: object) -> object:
        return written.replace(",", " ").split() if isinstance(written, str) else written

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(set(map(host_and_port, self.urls))) < len(self.urls):
            raise ValueError("two of the urls have the same host and port")
        if self.lease < 3 * self.resend:
            raise ValueError("lease must be at least three times resend")
        if taken := sorted(_OWN_LABELS.intersection(self.labels)):
            raise ValueError(f"Ringwatch sets these labels itself: {', '.join(taken)}")
        return self

    def history(self, feeds: Iterable[str]) -> timedelta:
        """How old an alert from these feeds may be. An unknown feed gets the longest there is."""
        known = {name: value for name, value in self if name.endswith("_history")}
        longest: timedelta = max(known.values())
        return max((known.get(f"{feed}_history", longest) for feed in feeds), default=longest)

    def read_token(self) -> str:
        token = _read_secret(None, self.token_file).get_secret_value()
        if self.token_file and not (token and token.isascii() and token.isprintable()):
            raise UserError(f"{self.token_file} must hold a token: one line of ASCII")
        return token


class SinkSettings(Section):
    deployment: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    """A name for this deployment, in every alert. By default, the state folder makes one up."""
    webhooks: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,64}$")], WebhookSettings] = Field(
        default_factory=dict
    )
    """One table for each webhook, `[sinks.webhooks.NAME]`. Its progress is kept under that name."""
    alertmanager: AlertmanagerSettings = Field(default_factory=AlertmanagerSettings)
    longest_backoff: Duration = timedelta(seconds=30)
    """The longest wait between attempts on a sink that is failing."""

    def check_secrets(self) -> None:
        """Raise UserError if one cannot be read, or has the wrong form."""
        for name, webhook in self.webhooks.items():
            try:
                webhook.read_url()
                webhook.read_keys()
            except UserError as error:
                raise UserError(f"sinks.webhooks.{name}: {error}") from None
        self.alertmanager.read_token()


class HealthSettings(Section):
    returns_stall: Duration | None = None
    """How long returns may bring no newer time. By default, it follows the feed's own rhythm."""
    holdings_stall: Duration | None = None
    """The same for holdings."""
    trades_stall: Duration | None = None
    """The same for trades."""
    longest_lag: Duration = timedelta(minutes=15)
    """How long several bars may wait in Kafka before the daemon counts as falling behind."""
    late_share: float = Field(0.25, gt=0, le=1)
    """A feed is late when more than this share of its recent values missed their bar's run."""
    first_data: Duration = timedelta(minutes=15)
    """How long a new state folder may go without any usable record."""
    grace: Duration = timedelta(minutes=1)
    """How long trouble that may pass by itself must last before it raises a health alert."""
    longest_run: Duration = timedelta(hours=1)
    """A detector's run that takes longer than this counts as failing."""


class BackupSettings(Section):
    folder: Path | None = None
    """Where the daemon puts scheduled backups. By default, it makes none."""
    every: Duration = timedelta(days=1)
    """The time between scheduled backups."""
    keep: int = Field(default=7, ge=1)
    """How many scheduled backups to keep."""


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    format: Literal["auto", "json", "console"] = "auto"
    """`auto` is `console` on a terminal, and `json` elsewhere."""

    @field_validator("level", "format", mode="before")
    @classmethod
    def _any_case(cls, written: object) -> object:
        return written.lower() if isinstance(written, str) else written
