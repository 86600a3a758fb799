"""Reading text in pieces of bounded size."""

from collections.abc import Iterator
from itertools import compress, count
from typing import TextIO

BLOCK_CHARACTERS = 2**23
MAX_LINE = 2**26


def read_lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def read_block(file: TextIO) -> str:
    """Whole lines, or nothing at the end of the file."""
    return file.read(BLOCK_CHARACTERS) + next(read_lines(file), "")


def numbered_lines(text: str, file: TextIO) -> Iterator[tuple[list[int], list[str]]]:
    """Block by block from `text` on, the lines that are not blank, after their numbers."""
    done = 0
    while text:
        lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
        numbers = list(compress(count(done + 1), map(str.strip, lines)))
        yield numbers, list(filter(str.strip, lines))
        done += len(lines)
        text = read_block(file)
