"""The arguments that the three functions share, and messages in their terms."""

import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

from ringwatch.frames.tables import to_input, to_inputs
from ringwatch.settings.root import Settings, load_settings
from ringwatch.sources.files.finding import Input
from ringwatch.sources.files.headers import ROLES, VALUE_ROLE
from ringwatch.sources.files.inputs import Inputs

_WORDS = "percent|fraction|point|comma|dmy|mdy|ymd|wide|long|messages|last"
_VALUE = rf"'[^']*'|[A-Z]\w*/\w+|(?:[A-Z]+|{_WORDS})\b"
_FLAG = re.compile(rf"--column (\w+)=(\w*)|--encoding (.+?)=NAME'?|--([a-z-]+)(?: ({_VALUE}))?")


class Arguments(TypedDict, total=False):
    returns: Any  # each of these four is a DataFrame, a path, or a list of them
    prices: Any
    holdings: Any
    trades: Any
    accounts: Any  # a DataFrame or a path
    instruments: Any
    until: str | date | None
    settings: Mapping[str, Any] | None  # laid out like the config file, which it overrides
    config: str | os.PathLike[str] | None
    quiet: bool  # no summary and no progress bar
    # The rest are the commands' options for reading files.
    columns: Mapping[str, str]
    account: str
    time: str | date
    file_names: str
    encoding: str
    separator: str
    decimal: str
    date_order: str
    units: str
    layout: str
    sheet: str
    duplicates: str
    cancelled: str
    timezone: str


def prepare(given: Arguments) -> tuple[Inputs, Settings]:
    rest: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unknown := given.keys() - Arguments.__annotations__.keys():
        known = ", ".join(Arguments.__annotations__)
        raise TypeError(f"unexpected argument {min(unknown)!r}; the arguments are {known}")
    paths: dict[str, list[Input]] = {k: to_inputs(k, rest.pop(k, None)) for k in VALUE_ROLE}
    references: dict[str, Input] = {k: to_input(k, rest.pop(k)) for k in ROLES if k in rest}
    until, config, quiet = (rest.pop(name, None) for name in ("until", "config", "quiet"))
    flags: dict[str, Any] = {}
    for name, value in rest.pop("settings", {}).items():
        nested = isinstance(value, Mapping)
        flags |= {f"{name}.{key}": value[key] for key in value} if nested else {name: value}
    flags |= {f"files.columns.{role}": str(name) for role, name in rest.pop("columns", {}).items()}
    keys = {"timezone": "timezone", "file_names": "files.names"}
    flags |= {keys.get(name, f"files.{name}"): str(value) for name, value in rest.items()}
    # pandas has no plain dates, so its midnight stands for the whole day too.
    written = until and str(until).removesuffix("" if isinstance(until, str) else " 00:00:00")
    inputs = Inputs(paths, flags, written, references)
    say = inputs.say
    inputs.say = lambda line: None if quiet else say(in_python_terms(line))
    return inputs, load_settings(Path(config) if config else None, flags)


def in_python_terms(message: str) -> str:
    """The readers advise `--units percent`, which here is `units='percent'`."""

    def argument(match: re.Match[str]) -> str:
        role, header, file, flag, value = match.groups()
        if role:
            return f"columns={ {role: header} }"
        if file:
            return f"settings={ {'files': {'encodings': {file.lstrip(chr(39)): 'NAME'}}} }"
        name = "columns" if flag == "column" else flag.replace("-", "_")
        if name not in Arguments.__annotations__:
            return match[0]
        return f"{name}={value.strip(chr(39))!r}" if value else name

    return _FLAG.sub(argument, message).replace("the command line", "the arguments")
