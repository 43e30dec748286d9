"""Compiles the per-event loops with Numba, and caches their machine code in a private folder.

Compiled code allocates nothing: its caller hands it every array, in C order and writable. An array
of another kind would have the function compiled a second time, in the middle of a stream.
"""

import logging
import os
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

PACKAGE = Path(__file__).parent
# The files that have compiled functions, or constants that those read. Numba would notice an edit
# only in a function's own file.
SOURCES = (
    "compiled.py",
    "engine/state/key_table.py",
    "features/dates.py",
    "features/history/*.py",
    "models/builtin/*.py",
    "models/ensemble/*.py",
)
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",  # division by zero gives infinity or NaN
    "fastmath": {"contract", "reassoc"},  # sums may use vector instructions, and NaN stays NaN
    "no_cfunc_wrapper": True,  # which would only take time to compile
    "_nrt": False,  # no reference counts, which would cost more than many of the loops
}


def _private_cache() -> Path | None:
    """A folder for these sources that only this user can write, or None if there can be none.

    Numba's cache is pickled, so whoever could write to it could run code in this process.
    """
    paths = (path for pattern in SOURCES for path in sorted(PACKAGE.glob(pattern)))
    digest = blake2b(b"".join(map(Path.read_bytes, paths)), digest_size=8).hexdigest()
    try:
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root) / "icsl-stream" / "numba"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError):
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder / digest if is_private and os.access(folder, os.W_OK) else None


_CACHE = _private_cache()


class _Announcement(event.Listener):
    """Says, once, why nothing else happens for a while."""

    is_made = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.is_made and module.startswith(f"{PACKAGE.name}."):
            self.is_made = True
            logging.getLogger("icsl").warning(
                "Compiling the model for this machine, which takes up to half a minute. %s",
                "Later runs use the result."
                if _CACHE
                else "To keep the result, set XDG_CACHE_HOME to a folder that only you can write.",
            )

    def on_end(self, ended: Any) -> None:
        """Nothing more needs saying."""


event.register("numba:compile", _Announcement())


def compiled(function: F) -> F:
    """A decorator for a function that Python calls. It is compiled at its first call."""
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(_CACHE or usual)  # type: ignore[attr-defined]
    try:
        return cast(F, numba.njit(cache=bool(_CACHE), **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


def inner(function: F) -> F:
    """A decorator for a function that is compiled into those that call it.

    Called from Python, it runs as plain Python.
    """
    return register_jitable(**_OPTIONS)(function)


class Bound:
    """A compiled function with its first arguments fixed, for which `call` takes the others.

    Numba works out the types of all arrays at every call, which can take longer than the function.
    Here it does so only the first time, so later arguments must be of exactly the same types.
    """

    def __init__(self, function: Any, *fixed: Any) -> None:
        self._function = function
        self._fixed = fixed
        self._unchecked: Callable[..., None] | None = None

    def call(self, *arguments: Any) -> None:
        if self._unchecked:
            return self._unchecked(*self._fixed, *arguments)
        self._function(*self._fixed, *arguments)
        if len(versions := list(getattr(self._function, "overloads", {}).values())) == 1:
            self._unchecked = versions[0].entry_point
        return None
