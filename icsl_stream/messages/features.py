"""Feature values, from JSON as sent to flat numbers and categories."""

from collections.abc import Iterable
from math import hypot
from typing import Any
from unicodedata import normalize

from icsl_stream.errors import BadRecordError

Features = dict[str, float | str]

MAX_DEPTH = 16
MAX_NAME_CHARS = 256
# Larger values are sentinels or overflows, and their squares would not fit a model's floats.
LARGEST_NUMBER = 1e30
MAX_CATEGORY_CHARS = 100  # longer text is prose, whose spellings are not worth comparing

_WORDS: dict[str, float | None] = {
    "true": 1.0,
    "false": 0.0,
    **dict.fromkeys(["", "n/a", "#n/a", "na", "null", "none", "?", "-"]),
}


def read_text(text: str) -> float | str | None:
    """A number if the text spells one, None if it spells a gap, else a category.

    >>> [read_text(text) for text in ("12.5", "N/A", "TRUE", " 4011AB ", "1_2", "inf")]
    [12.5, None, 1.0, '4011AB', '1_2', None]
    """
    try:
        number = float(text)
    except ValueError:
        text = text.strip()
        return _WORDS.get(text.lower(), text)
    if "_" in text:
        return text.strip()
    return number if abs(number) < LARGEST_NUMBER else None


def category_key(text: str) -> str:
    """The text by which categories compare. It ignores letter case, Unicode form and a final
    period, but a single letter keeps its case: `m` and `M` are often different codes.

    >>> [category_key(text) for text in ("Fraud", "FRAUD.", "\\uff26raud", "m", "M")]
    ['fraud', 'fraud', 'fraud', 'm', 'M']
    """
    if len(text) > MAX_CATEGORY_CHARS:
        return text
    key = normalize("NFKC", text).rstrip("\0")  # the padding of fixed-width exports
    if key[-1:] == "." and key[-2:-1] not in ".\0":  # an ellipsis stays whole
        key = key[:-1]
    if len(key) < 2:
        return key
    return key.lower() if key.isascii() else normalize("NFKC", key.casefold())


def flatten(features: dict[str, Any]) -> Features:
    """Give nested values dotted names, and leave gaps out.

    >>> flatten({"card": {"present": True, "age": None}, "scores": [1, "2"]})
    {'card.present': 1.0, 'scores.0': 1.0, 'scores.1': 2.0}
    """
    if are_plain(features.values()) and max(map(len, features), default=0) <= MAX_NAME_CHARS:
        return features
    flat: Features = {}
    _collect(features, "", 1, flat)
    return flat


def are_plain(values: Iterable[Any]) -> bool:
    """Whether all are usable numbers already, which is quicker to see than to convert each."""
    try:
        return hypot(*values) < LARGEST_NUMBER
    except (TypeError, OverflowError):
        return False


def _collect(values: dict[str, Any], prefix: str, depth: int, flat: Features) -> None:
    if depth > MAX_DEPTH:
        raise BadRecordError(f"features are nested deeper than the limit of {MAX_DEPTH} levels")
    for key, value in values.items():
        name = prefix + key
        if len(name) > MAX_NAME_CHARS:
            raise BadRecordError(f"a feature name is over the limit of {MAX_NAME_CHARS} characters")
        if isinstance(value, float | int):
            value = float(value) if abs(value) < LARGEST_NUMBER else None
        elif isinstance(value, str):
            value = read_text(value)
        elif value is not None:
            items = value if isinstance(value, dict) else {str(i): v for i, v in enumerate(value)}
            _collect(items, name + ".", depth + 1, flat)
            continue
        if value is not None:
            if name in flat:
                raise BadRecordError(f"two features flatten to the same name, {name!r}")
            flat[name] = value
