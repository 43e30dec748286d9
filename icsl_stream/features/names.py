"""Dotted names, as settings give them for fields."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import Any


def name_matcher(patterns: Iterable[str], flags: int = 0) -> Callable[[str], bool]:
    """A pattern also matches the names nested under it, and `*` stands for any text."""
    either = "|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns) or "(?!)"
    match = re.compile(rf"(?:{either})(?:\.|\Z)", flags | re.DOTALL).match
    return lru_cache(4096)(lambda name: bool(match(name)))


def find(record: Any, name: str) -> Any:
    """The value that flattening would give this name, or None.

    >>> [find({"a": {"b.c": 1}, "d": [{"e": 2}]}, name) for name in ("a.b.c", "d.0.e", "a.x")]
    [1, 2, None]
    """
    if isinstance(record, list):
        record = {str(at): value for at, value in enumerate(record)}
    if not isinstance(record, dict):
        return None
    if name in record:
        return record[name]
    for outer, inner in _splits(name):
        if outer in record and (value := find(record[outer], inner)) is not None:
            return value
    return None


def remover(names: Collection[str]) -> Callable[[dict[str, Any]], None]:
    nested = [name for name in names if "." in name]

    def remove(record: dict[str, Any]) -> None:
        for name in names:
            record.pop(name, None)
        for name in nested:
            _remove(record, name)

    return remove


def _remove(record: dict[str, Any], name: str) -> None:
    record.pop(name, None)
    for outer, inner in _splits(name):
        if isinstance(nested := record.get(outer), dict):
            _remove(nested, inner)


@lru_cache(256)
def _splits(name: str) -> list[tuple[str, str]]:
    return [(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "."]
