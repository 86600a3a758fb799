"""JSON Lines: flat records, or messages as they are on the topics. Also one array of them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TextIO

import numpy as np
import polars as pl

from ringwatch.sources.files.formats.table import Block, Table, Wanted, head_rows, text_series
from ringwatch.sources.files.formats.text import MAX_LINE, numbered_lines, read_block

Record = dict[str, Any]
Records = tuple[list[int], list[Record]]  # with the line of each
# A message's object of many values: what its keys and its values are.
_MANY = {"returns": ("account", "return"), "positions": ("instrument", "weight")}
# Numbers stay as written, so that an id keeps its digits.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


@dataclass(kw_only=True)
class JsonLines(Table):
    parts: Iterator[Records]

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        names = self.head[0]
        numbers, known = [names[at] for at in wanted.values], set(names)
        for lines, records in self.parts:
            if len(numbers) > 1 and (late := set(chain.from_iterable(records)) - known):
                raise ValueError(
                    f"{min(late)!r} first appears after line {lines[0] - 1}; "
                    "put every account in the first record, with null for no value"
                )
            keys = {role: _cells(records, [names[at]]) for role, at in wanted.keys.items()}
            yield Block(np.array(lines, np.int32), keys, _cells(records, numbers))


def open_json_lines(file: TextIO) -> Table:
    text = read_block(file).removeprefix("\ufeff")
    is_array = bool(re.match(r"\s*(\[|\{\s*\n)", text))  # or one object, laid out over lines
    parts = _array(text + file.read(MAX_LINE)) if is_array else _lines(text, file)
    first = next(parts, ([], []))
    names = list(dict.fromkeys(chain.from_iterable(first[1])))
    rows = [[_text(one.get(name)) for name in names] for one in first[1][: head_rows(len(names))]]
    unit = "record" if is_array else "line"
    return JsonLines(head=[names, *rows], named=True, unit=unit, parts=chain([first], parts))


def _array(text: str) -> Iterator[Records]:
    if len(text) >= MAX_LINE:
        raise ValueError(f"a JSON array is limited to {MAX_LINE:,} characters; use JSON Lines")
    records = _decode(text)
    records = records if isinstance(records, list) else [records]
    yield _flatten(list(range(1, len(records) + 1)), records, text)


def _lines(text: str, file: TextIO) -> Iterator[Records]:
    for lines, written in numbered_lines(text, file):
        array = "[" + ",\n".join(written) + "]"
        try:
            records = _decode(array)
        except json.JSONDecodeError as error:
            line = lines[error.lineno - 1]
            raise ValueError(f"line {line} is not a JSON object ({error.msg})") from None
        if len(records) != len(lines):
            raise ValueError("each line must hold one JSON object")
        yield _flatten(lines, records, array)


def _flatten(lines: list[int], records: list[Any], text: str) -> Records:
    if set(map(type, records)) - {dict}:
        at = next(at for at, record in enumerate(records) if not isinstance(record, dict))
        raise ValueError(f"line {lines[at]} is not a JSON object")
    if not any(f'"{name}"' in text for name in (*_MANY, "trades")):
        return lines, records
    flat: Records = ([], [])
    for line, record in zip(lines, records, strict=True):
        rows = [record]
        if isinstance(record.get("trades"), list):
            rows = [record | each for each in record.pop("trades") if isinstance(each, dict)]
        for name, (key, value) in _MANY.items():
            if isinstance(record.get(name), dict):
                # With no weight, an empty portfolio would be skipped instead of closed.
                many = record.pop(name) or ({"none": "0"} if name == "positions" else {})
                rows = [record | {key: each, value: many[each]} for each in many]
        flat[0].extend([line] * len(rows))
        flat[1].extend(rows)
    return flat


def _cells(records: list[Record], names: list[str]) -> pl.Series:
    if len(names) == 1:
        cells = list(map(dict.get, records, repeat(names[0])))
    else:
        cells = [cell for record in records for cell in map(record.get, names)]
    if set(map(type, cells)) - {str, type(None)}:
        cells = list(map(_text, cells))
    return text_series(cells)


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
