"""From the paths that a user gives to the tables in them: folders, globs and zip files."""

import glob
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ringwatch.errors import UserError
from ringwatch.sources.files.form_13f import read_13f
from ringwatch.sources.files.opening import TABLE_SUFFIXES, Source, explaining, split_suffix
from ringwatch.sources.files.report import Report

Input = Path | Source


def find_sources(inputs: Sequence[Input], report: Report) -> Iterator[Source]:
    """Each table once, in the order given. A folder gives its tables at any depth, by name."""
    seen = set()
    for given in inputs:
        for source in [given] if isinstance(given, Source) else _expand(Path(given), report):
            key = source.file.resolve() if isinstance(source.file, Path) else source
            if key not in seen:
                seen.add(key)
                yield source


def _expand(path: Path, report: Report) -> Iterator[Source]:
    with explaining(path):
        if path.is_dir():
            files = [
                Source(file, file, found=True) for file in path.rglob("*") if not file.is_dir()
            ]
            yield from _tables_among(files, path, report)
        elif not path.exists() and re.search(r"[*?[]", str(path)):
            matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (it may be absolute)
            if not matches:
                raise UserError(f"no file matches {path}")
            for match in sorted(map(Path, matches), key=_natural_order):
                yield from _expand(match, report)
        elif path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(path)
            names = [part.filename for part in archive.infolist() if not part.is_dir()]
            files = [
                Source(path / name.lstrip("/"), zipfile.Path(archive, name), found=True)
                for name in names
            ]
            yield from _tables_among(files, path, report)
        else:
            yield Source(path, path)


def _tables_among(files: list[Source], folder: Path, report: Report) -> Iterator[Source]:
    def is_hidden(file: Source) -> bool:  # also Excel's lock files, and the markers of Spark
        return any(
            part.startswith((".", "~$", "_")) for part in file.path.parts[len(folder.parts) :]
        )

    files.sort(key=lambda file: _natural_order(file.path))
    shown = [file for file in files if not is_hidden(file)]
    if data_sets := read_13f(shown, report):
        yield from data_sets
        return
    tables = [file for file in shown if split_suffix(file.path)[1] in TABLE_SUFFIXES]
    archives = [file for file in shown if file.path.suffix.lower() == ".zip" and folder.is_dir()]
    used = set(tables or archives)
    if not used:
        raise UserError(f"{folder} holds no CSV, Parquet, JSON Lines or Excel file")
    left = [str(each.path) for each in files if each not in used and each.path.name[0] != "."]
    report.note("left out, as hidden or not a table", left, len(left))
    yield from tables
    for archive in [] if tables else archives:
        yield from _expand(archive.path, report)


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
