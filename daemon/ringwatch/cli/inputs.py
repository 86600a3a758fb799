"""The options that name input files and say how to read them, defined once for every command."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ringwatch.errors import UserError
from ringwatch.sources.files.inputs import Inputs

__all__ = ["Inputs", "takes_inputs"]

_FILES = {
    "returns": "Simple returns: a file, a folder or a glob in quotes. Repeatable.",
    "prices": "Prices, which become returns: a file, a folder or a glob in quotes. Repeatable.",
    "holdings": "Portfolios: a file, a folder or a glob in quotes. Repeatable.",
    "trades": "Trades: a file, a folder or a glob in quotes. Repeatable.",
}
# The key in [files]: its flag, the flag's value, and the help.
_READING = {
    "columns": ("--column", "ROLE=HEADER", "The header for a role, as in time=Day. Repeatable."),
    "account": ("--account", "ID", "The account of a file with no account column."),
    "time": ("--time", "DATE", "The time of a file with no time column."),
    "names": ("--file-names", "PATTERN", "Take those from file names, as in '{account}_{time}'."),
    "encoding": ("--encoding", "[FILE=]NAME", "The encoding, if it is not UTF-8. Repeatable."),
    "separator": ("--separator", "CHAR", "The character between CSV cells."),
    "decimal": ("--decimal", "point|comma", "The decimal mark."),
    "date_order": ("--date-order", "dmy|mdy|ymd", "How to read 01/02/2024."),
    "units": ("--units", "fraction|percent", "What a return with no % sign is."),
    "layout": ("--layout", "long|wide|messages", "What a row is, if the file does not show it."),
    "sheet": ("--sheet", "NAME", "The sheet of a workbook."),
    "duplicates": ("--duplicates", "check|last", "'last' accepts any number of corrections."),
    "cancelled": ("--cancelled", "undo|skip", "Whether a cancelled row undoes a trade like it."),
}


def takes_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a Typer command the input options, which it receives as one `inputs` argument."""

    @functools.wraps(command)
    def with_inputs(**given: Any) -> None:
        paths = {kind: given.pop(kind) or [] for kind in _FILES}
        flags = {f"files.{key}": given.pop(f"files_{key}") for key in _READING}
        for pair in flags.pop("files.columns") or []:
            role, equals, header = pair.partition("=")
            if not equals or not role.strip().isidentifier():
                raise UserError(f"--column {pair}: write ROLE=HEADER, as in --column time=Day")
            flags[f"files.columns.{role.strip().lower()}"] = header
        for pair in flags.pop("files.encoding") or []:
            file, _, encoding = pair.rpartition("=")
            if file:
                flags.setdefault("files.encodings", {})[Path(file).name] = encoding
            else:
                flags["files.encoding"] = encoding
        flags["timezone"] = given.pop("timezone")
        command(inputs=Inputs(paths, flags, given.pop("until")), **given)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "inputs"]
    for kind, text in _FILES.items():
        parameters.append(_option(kind, list[Path], f"--{kind}", "PATH", text, "Input"))
    text = "Use no data after this time. A date includes its whole day."
    parameters.append(_option("until", str, "--until", "TIME", text, "Input"))
    text = "The zone whose calendar gives each time its date."
    parameters.append(_option("timezone", str, "--timezone", "ZONE", text, "Reading files"))
    for key, (flag, value, text) in _READING.items():
        shape = list[str] if key in ("columns", "encoding") else str
        parameters.append(_option(f"files_{key}", shape, flag, value, text, "Reading files"))
    with_inputs.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_inputs.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_inputs


def _option(
    name: str, shape: Any, flag: str, value: str, text: str, panel: str
) -> inspect.Parameter:
    option = typer.Option(flag, metavar=value, help=text, rich_help_panel=panel)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[shape | None, option],
    )
