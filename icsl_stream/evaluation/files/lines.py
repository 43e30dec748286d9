"""Reads the lines of a UTF-8 text file, plain or gzipped, in bounded memory."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import TextIO

from icsl_stream.errors import IcslError

MAX_LINE_CHARS = 1 << 20
BLOCK_CHARS = 1 << 16
PREVIEW_ROWS = 200  # the first rows, from which the columns and the decimal mark are detected


class RowError(IcslError):
    """An error at one line or row of a file. `SampleFile` adds the file's name."""

    def __init__(self, number: int, cause: object, unit: str = "line") -> None:
        super().__init__(f"{unit} {number}: {cause}")


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    with _open(path, newline="") as file:
        yield chain.from_iterable(_blocks(file))


def is_json_array(path: Path) -> bool:
    """Whether the file is one JSON array. Only its start is read, as it can be one huge line."""
    with _open(path, newline=None) as file:
        return bool(re.match(r"\s*\[\s*[\[{]", file.read(BLOCK_CHARS)))


def count_lines(path: Path, enough: int | None) -> int:
    """The number of lines. Counting stops soon after `enough`."""
    count = 0
    with _open(path, newline=None) as file:
        for block in iter(partial(file.read, BLOCK_CHARS), ""):
            count += block.count("\n")
            if enough and count > enough:
                break
    return count


def _open(path: Path, newline: str | None) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    # Bad bytes are let through so that `_blocks` can name their line.
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline=newline)


def _blocks(file: TextIO) -> Iterator[list[str]]:
    before = 0
    while text := file.read(BLOCK_CHARS) + file.readline(MAX_LINE_CHARS + 1):
        lines = StringIO(text, newline="").readlines()
        if not _is_utf8(text) or (not before and "\0" in lines[0]):  # UTF-16 is full of zeros
            bad = next((at for at, line in enumerate(lines) if not _is_utf8(line)), 0)
            raise RowError(before + bad + 1, "this is not UTF-8 text: save the file in UTF-8")
        before += len(lines)
        if len(lines[-1]) > MAX_LINE_CHARS:
            raise RowError(before, f"the line is over the limit of {MAX_LINE_CHARS:,} characters")
        yield lines


def _is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
