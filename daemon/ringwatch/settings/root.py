"""All settings, and how they are loaded."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, create_model, field_validator

from ringwatch.bars import DAY, MILLISECOND, Bars
from ringwatch.catalog import DETECTORS, FEEDS
from ringwatch.errors import UserError
from ringwatch.settings.files import FileSettings
from ringwatch.settings.http import HttpSettings
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.section import Duration, Section
from ringwatch.settings.service import BackupSettings, HealthSettings, LogSettings, SinkSettings

if TYPE_CHECKING:
    from ringwatch.detectors.holdings.settings import HoldingsSettings
    from ringwatch.detectors.returns.settings import ReturnsSettings
    from ringwatch.detectors.trades.settings import TradesSettings

_PREFIX = "RINGWATCH_"
_DEFAULT_PREFIX = "RINGWATCH_DEFAULT_"  # for an image or a unit: the config file overrides these
# Kubernetes sets these in every pod that can see a Service named ringwatch.
_NOT_SETTINGS = ("RINGWATCH_PORT", "RINGWATCH_SERVICE_", "RINGWATCH_CONFIG")
# The variables that match the flags.
_SHORT_NAMES = {"brokers": "kafka__brokers", "listen": "http__listen"}


class ComputeSettings(Section):
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads for the detectors. By default, one a core."""
    dask_scheduler: str | None = None
    """A Dask scheduler's address, to run the neighbour search and bootstrap on its workers."""


class CommonSettings(Section):
    bar: Duration = timedelta(days=1)
    """The length of a bar: a part of a day that divides it, or up to 21 whole days."""
    timezone: ZoneInfo | None = None
    """The zone whose calendar places times in bars. By default, the date as written."""
    state: Path = Path("ringwatch-state")
    """The state folder."""
    accounts: Path | None = None
    """A file of account names, affiliations and index trackers."""
    instruments: Path | None = None
    """A file of instrument names and sectors."""
    files: FileSettings = Field(default_factory=FileSettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    sinks: SinkSettings = Field(default_factory=SinkSettings)
    health: HealthSettings = Field(default_factory=HealthSettings)
    backup: BackupSettings = Field(default_factory=BackupSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    compute: ComputeSettings = Field(default_factory=ComputeSettings)

    @field_validator("bar")
    @classmethod
    def _check_bar(cls, bar: timedelta) -> timedelta:
        length = bar // MILLISECOND
        if not 0 < length <= 21 * DAY or (length % DAY and DAY % length):
            raise ValueError("a bar must divide a day evenly, or be 1 to 21 whole days")
        return bar

    @property
    def bars(self) -> Bars:
        return Bars(self.bar // MILLISECOND, self.timezone)


def _with_catalog() -> Any:
    """The settings, with a table for each feed and detector."""
    paths = {name: entry.settings for name, entry in FEEDS.items()}
    paths |= {name: entry.settings for name, entry in DETECTORS.items()}
    models = {name: resolve_name(path) for name, path in paths.items()}
    tables: Any = {name: (model, Field(default_factory=model)) for name, model in models.items()}
    return create_model("Settings", __base__=CommonSettings, __module__=__name__, **tables)


if TYPE_CHECKING:

    class Settings(CommonSettings):
        returns: ReturnsSettings = Field(default_factory=ReturnsSettings)
        holdings: HoldingsSettings = Field(default_factory=HoldingsSettings)
        trades: TradesSettings = Field(default_factory=TradesSettings)
else:
    Settings = _with_catalog()


class _Given(NamedTuple):
    origin: str
    path: tuple[str, ...]
    value: Any


def load_settings(config: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Flags are named like `kafka.brokers`. One whose value is None was not given."""
    given = [
        *_variables(_DEFAULT_PREFIX),
        *(_Given(str(config), *entry) for entry in _leaves(_read_toml(config) if config else {})),
        *_variables(_PREFIX, but=(_DEFAULT_PREFIX, *_NOT_SETTINGS)),
        *(
            _Given("the command line", tuple(name.split(".")), value)
            for name, value in (flags or {}).items()
            if value is not None
        ),
    ]
    tree: dict[str, Any] = {}
    for _, path, value in given:
        _assign(tree, path, value)
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            path = tuple(map(str, problem["loc"]))
            where = [origin for origin, p, _ in given if p[: len(path)] == path[: len(p)]]
            unknown = problem["type"] == "extra_forbidden"
            cause = "unknown setting" if unknown else problem["msg"].removeprefix("Value error, ")
            lines.append(f"{'.'.join(path)} (from {where[-1] if where else config}): {cause}")
        raise UserError("bad settings:\n  " + "\n  ".join(lines)) from None


def _variables(prefix: str, but: tuple[str, ...] = ()) -> Iterator[_Given]:
    for name, text in sorted(os.environ.items()):
        if name.startswith(prefix) and not name.startswith(but):
            key = name.removeprefix(prefix).lower()
            path = tuple(_SHORT_NAMES.get(key, key).split("__"))
            yield _Given(name, path, _from_variable(name, text))


def _leaves(table: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from (((key, *path), leaf) for path, leaf in _leaves(value))
        else:
            yield (key,), value


def _read_toml(config: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the config file {config}: {error}") from None


def _from_variable(name: str, text: str) -> Any:
    """A list is written as in the file. Anything else stays text, for its field to convert."""
    if not (text.startswith("[") and text.endswith("]")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        raise UserError(f"{name} looks like a list, but is not a valid TOML one") from None


def _assign(tree: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    if value != {} or path[-1] not in tree:  # an empty table takes nothing away
        tree[path[-1]] = value
