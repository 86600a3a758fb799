"""From a file or a DataFrame to open tables, and from failures to messages."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shlex
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from ringwatch.errors import UserError
from ringwatch.reference import Reference
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.formats.delimited import open_delimited
from ringwatch.sources.files.formats.frame import open_frame
from ringwatch.sources.files.formats.json_lines import open_json_lines
from ringwatch.sources.files.formats.table import Table
from ringwatch.sources.files.headers import is_known
from ringwatch.sources.files.spellings import is_date

_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (*_PARQUET, *_WORKBOOK, *JSON, ".csv", ".tsv", ".txt")
_OTHER_FORMATS = (".zst", ".7z", ".rar", ".tar", ".pdf", ".feather")
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BROKEN = (
    *(ValueError, EOFError, OverflowError, csv.Error),
    RuntimeError,  # a zip file with a password, or JSON nested too deeply
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)
_MOST_BYTES_AT_ONCE = 2**31


@dataclass(frozen=True, eq=False)
class Source:
    path: Path  # what messages call it
    file: Path | zipfile.Path | bytes | pl.LazyFrame
    found: bool = False  # in a folder, so the user may not have meant it
    names: Reference = field(default_factory=Reference)  # of accounts and instruments

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes, uncompressed."""
        assert not isinstance(self.file, pl.LazyFrame)
        packed = io.BytesIO(self.file) if isinstance(self.file, bytes) else self.file.open("rb")
        with packed, _COMPRESSED.get(self.path.suffix.lower(), nullcontext)(packed) as file:
            yield file

    @contextmanager
    def open_text(self, options: FileSettings) -> Iterator[TextIO]:
        """A failure while it is read becomes a UserError."""
        encoding = options.encoding_of(self.path)
        with explaining(self.path, encoding), self.open() as raw:
            yield io.TextIOWrapper(raw, encoding)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            content: bytes = file.read(_MOST_BYTES_AT_ONCE)
            if file.read(1):
                raise ValueError("it is larger than the limit of 2 GiB")
        return content


def split_suffix(path: Path) -> tuple[Path, str]:
    """The path without its suffixes, and the one that names its format."""
    path = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return path.parent / path.stem, path.suffix.lower()


def name_parts(path: Path, pattern: str | None) -> dict[str, str]:
    """The account and time in a file's name, if it fits a pattern such as `{account}_{time}`."""
    if not pattern:
        return {}
    wildcards = {"{account}": "(?P<account>[^/]+)", "{time}": r"(?P<time>\d[^/]*)", "*": "[^/]*"}
    pieces = re.split(r"(\{account\}|\{time\}|\*)", pattern)
    regex = "(?:.*/)?" + "".join(wildcards.get(piece) or re.escape(piece) for piece in pieces)
    bare, _ = split_suffix(path.absolute())
    match = re.fullmatch(regex, bare.as_posix()) or re.fullmatch(regex, path.absolute().as_posix())
    return match.groupdict() if match else {}


@contextmanager
def open_tables(source: Source, kind: str, options: FileSettings) -> Iterator[list[Table]]:
    """One table, or a workbook's sheets. A failure while they are read becomes a UserError."""
    path, file, (_, suffix) = source.path, source.file, split_suffix(source.path)
    with explaining(path):
        if isinstance(file, pl.LazyFrame):
            yield [open_frame(file)]
        elif suffix in _OTHER_FORMATS:
            raise ValueError("save it as CSV, Parquet, JSON Lines or an Excel workbook")
        elif suffix in _PARQUET:
            on_disk = isinstance(file, Path) and file.is_file() and path.suffix.lower() == suffix
            content = path if on_disk else source.read_bytes()
            yield [open_frame(pl.scan_parquet(content, glob=False, hive_partitioning=False))]
        elif suffix in _WORKBOOK:
            from ringwatch.sources.files.formats.workbook import open_workbook

            yield open_workbook(source.read_bytes(), [options.sheet or kind, kind])
        else:
            with source.open_text(options) as text:
                if suffix in JSON:
                    yield [open_json_lines(text)]
                else:
                    yield [open_delimited(text, options.separator, _is_telling)]


@contextmanager
def explaining(path: Path, encoding: str = "utf-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        one_file = shlex.quote(f"{path.name}=NAME")
        raise UserError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). Name its "
            f"encoding, such as cp1252, gb18030 or utf-16, with --encoding {one_file} "
            "(files.encodings). If every file has it, --encoding NAME will do."
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except _BROKEN as error:
        raise UserError(f"cannot read {path}: {str(error).partition(chr(10))[0]}") from None


def _is_telling(cell: str) -> bool:
    return is_known(cell) or is_date(cell)
