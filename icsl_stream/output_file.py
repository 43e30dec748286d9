"""Writes output files atomically, so that one appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import TextIO

from icsl_stream.errors import IcslError


@contextmanager
def output_file(path: Path, source: Path | None = None) -> Iterator[TextIO]:
    """Give a temporary file to write, which takes the name `path` if the block succeeds.

    It fails on entry if `path` cannot be written, or is the same file as the input `source`.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{token_hex(4)}.part")
    try:
        if target.exists():
            if source and target.samefile(source):
                raise IcslError(f"{path} is the input file: give the output another name")
            if not (target.is_file() and os.access(target, os.W_OK)):
                raise IcslError(f"cannot write {path}: it is read-only, or not a regular file")
        file = partial.open("x", encoding="utf-8", errors="replace", newline="")
        try:
            with file:
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise IcslError(f"cannot write {path}: {error.strerror or error}") from None
