"""The accounts and instruments files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from ringwatch.errors import UserError
from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.reference import Account, Instrument, Reference
from ringwatch.settings.files import FileSettings
from ringwatch.settings.root import Settings
from ringwatch.sources.files.arranging import choose_layout
from ringwatch.sources.files.distinct import as_text, clean_id, clean_text, note_spoiled
from ringwatch.sources.files.finding import Input, find_sources
from ringwatch.sources.files.headers import ROLES, Kind
from ringwatch.sources.files.opening import Source, open_tables
from ringwatch.sources.files.reference_cells import is_remark, make_account, make_instrument
from ringwatch.sources.files.report import Report, counted, listed, quoted

Entry = TypeVar("Entry", Account, Instrument)
MAX_ENTRIES = 10_000_000


def read_reference(
    settings: Settings,
    report: Callable[[str], None] = lambda _: None,
    accounts: Input | None = None,
    instruments: Input | None = None,
) -> Reference:
    """UserError if either file is broken. `report` is given each line of the summary."""
    reference, used = _read_both(settings, report, accounts, instruments)
    roles = [
        *(ROLES["accounts"] if reference.accounts else ()),
        *(ROLES["instruments"] if reference.instruments else ()),
    ]
    for role, name in settings.files.columns.items():
        if name and role in roles and role not in {"account", "instrument", *used}:
            raise UserError(
                f"--column {role}={name}: the accounts and instruments have no such header."
            )
    return reference


def columns_used(
    settings: Settings, accounts: Input | None = None, instruments: Input | None = None
) -> set[str]:
    """The roles for which --column names a header of the accounts or instruments file."""
    return _read_both(settings, lambda _: None, accounts, instruments)[1]


def _read_both(
    settings: Settings,
    say: Callable[[str], None],
    accounts: Input | None,
    instruments: Input | None,
) -> tuple[Reference, set[str]]:
    options, used = settings.files, set[str]()
    accounts, instruments = accounts or settings.accounts, instruments or settings.instruments
    return Reference(
        _read(accounts, "accounts", make_account, options, used, say),
        _read(instruments, "instruments", make_instrument, options, used, say),
    ), used


def with_names(reference: Reference, names: Reference) -> Reference:
    """The reference, with the names that it lacks taken from the other."""

    def fill(own: Mapping[str, Entry], more: Mapping[str, Entry]) -> Mapping[str, Entry]:
        nameless = (key for key in more if key in own and not own[key].name)
        named = {key: own[key]._replace(name=more[key].name) for key in nameless}
        return {**more, **own, **named} if more else own

    return Reference(
        fill(reference.accounts, names.accounts), fill(reference.instruments, names.instruments)
    )


def unmatched(kind: Kind, known: Mapping[str, object], ids: Sequence[str]) -> list[str]:
    """A line for the summary if the file lacks some of the data's ids, as when zeros are lost."""
    absent = [name for name in ids if name not in known]
    if not known or not absent:
        return []
    line = (
        f"  the {kind} file lacks {len(absent):,} of the data's {len(ids):,}: {listed(absent, 3)}"
    )
    loose = {name.lstrip("0").casefold(): name for name in known}
    for name in absent:
        if twin := loose.get(name.lstrip("0").casefold()):
            return [f"{line}. It has {quoted(twin)} for {quoted(name)}, but ids must match exactly"]
    return [line]


def _read(
    given: Input | None,
    kind: Kind,
    make: Callable[..., Entry],
    options: FileSettings,
    used: set[str],
    say: Callable[[str], None],
) -> dict[str, Entry]:
    if given is None:
        return {}
    path = given.path if isinstance(given, Source) else given
    report: Report = Report()
    make = partial(make, {})
    empty = make(*[""] * (len(ROLES[kind]) - 1))
    entries: dict[str, Entry] = {}
    for file in find_sources([given], report):
        for place, line, (written, *cells) in _rows(file, kind, options, used, report):
            name = clean_id(written)
            if not 0 < len(name) <= MAX_ID_LENGTH or is_remark(name, cells):
                if text := name or next(filter(None, cells), ""):
                    example = f"{place} {line} ({quoted(text)})"
                    report.note(f"skipped rows with no {kind[:-1]}", [example])
                continue
            try:
                entry = make(*cells)
            except ValueError as error:
                raise UserError(f"{place} {line}: {error}") from None
            before = entries.setdefault(name, entry)
            if before == empty:
                entries[name] = entry
            elif entry not in (before, empty):
                raise UserError(
                    f"{place} {line}: {quoted(name)} is listed again with other details. "
                    "Keep one of its rows."
                )
            if len(entries) > MAX_ENTRIES:
                raise UserError(f"{path} has more than the limit of {MAX_ENTRIES:,} {kind}")
    if not entries:
        raise UserError("\n".join([f"found no {kind} in {path}", *report.notes()]))
    note_spoiled(list(entries), report)
    for text in (f"{kind}: {counted(len(entries), kind[:-1])} from {path}", *report.notes()):
        say(text)
    return entries


def _rows(
    source: Source, kind: Kind, options: FileSettings, used: set[str], report: Report
) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Where each row is, and its cell for every role."""
    path = source.path
    with open_tables(source, kind, options) as tables:
        layout = choose_layout(str(path), tables, kind, options)
        header, place = layout.header, f"{path} {layout.table.unit}"
        used |= layout.uses(options.columns)
        if layout.unknown:
            raise UserError(layout.ask_for_columns(str(path)))
        report.note_columns({role: header[at] for role, at in layout.keys.items()})
        lacking = [role for role in ROLES[kind] if role not in {*layout.keys, "portfolio"}]
        spare = [name for at, name in enumerate(header) if name and at not in layout.keys.values()]
        if lacking and spare:
            report.note(
                f"no {' or '.join(lacking)} column; --column can choose from {listed(spare)}"
            )
        for block in layout.table.blocks(layout.wanted):
            if block.overlong:
                raise UserError(
                    f"{place} {block.overlong[0]} has more cells than the header. "
                    "Put quotes around cells that hold the separator."
                )
            columns = [
                list(map(clean_text, as_text(block.keys[role]).fill_null("").to_list()))
                if role in block.keys
                else [""] * len(block.lines)
                for role in ROLES[kind]
            ]
            for line, row in zip(block.lines.tolist(), zip(*columns, strict=True), strict=True):
                yield place, line, row
