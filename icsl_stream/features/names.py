"""Matches, finds and removes the fields of a nested record by dotted names, such as `card.id`."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import Any


def name_matcher(patterns: Iterable[str], flags: int = 0) -> Callable[[str], bool]:
    """Makes a function that tells whether a name matches one of the patterns.

    A pattern also matches the names that are nested under it, and `*` stands for any text.
    """
    either = "|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns) or "(?!)"
    match = re.compile(rf"(?:{either})(?:\.|\Z)", flags | re.DOTALL).match
    return lru_cache(4096)(lambda name: bool(match(name)))


def find(record: Any, name: str) -> Any:
    """The value with this dotted name, or None. A key may itself contain dots.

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
    """Makes a function that removes the fields with these dotted names from a record, in place."""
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
    """Every way to cut a dotted name into an outer key and the rest."""
    return [(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "."]
