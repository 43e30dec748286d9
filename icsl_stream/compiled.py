"""Compiles per-event loops with Numba, and caches the machine code in a private folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _private_cache() -> Path | None:
    """A folder that only this user can write, or None if there can be none.

    Numba's cache is pickled, so whoever could write to it could run code in this process.
    """
    try:
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root) / "icsl-stream" / "numba"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError):
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private and os.access(folder, os.W_OK) else None


_CACHE = _private_cache()


def compiled(function: F) -> F:
    """A decorator that compiles the function at its first call. Division by zero gives NaN."""
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(_CACHE or usual)  # type: ignore[attr-defined]
    try:
        return cast(
            F, numba.njit(cache=bool(_CACHE), error_model="numpy", forceinline=True)(function)
        )
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]
