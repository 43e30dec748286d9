"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import TextIO

from icsl_stream.errors import IcslError


@contextmanager
def output_file(path: Path, source: Path | None = None) -> Iterator[TextIO]:
    """Fails on entry if `path` cannot be written, or is the file `source`."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{token_hex(4)}.part")
    try:
        if target.exists():
            if source and target.samefile(source):
                raise IcslError(f"{path} is the input file: give the output another name")
            if not (target.is_file() and os.access(target, os.W_OK)):
                raise IcslError(f"cannot write {path}: it is read-only, or not a regular file")
        file = draft.open("x", encoding="utf-8", errors="replace", newline="")
        try:
            with file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise IcslError(f"cannot write {path}: {error.strerror or error}") from None
