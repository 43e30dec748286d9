"""Reads an event's features as the first release did, to recognise duplicates across an upgrade.

That release stored a digest of each event's encoded features. An event that comes again has the
same digest only if it is read in the same way, so this module repeats the old rules on purpose, and
must not follow later changes to them.
"""

from collections.abc import Iterator
from typing import Any

from icsl_stream.features.names import find, name_matcher
from icsl_stream.features.reader import Features, ignored_fields
from icsl_stream.messages.inputs import Event, Source
from icsl_stream.messages.parsing import MAGIC_BYTE, parse_object
from icsl_stream.settings.topics import TopicSettings

_LARGEST_NUMBER = 1e30
_MAX_DEPTH = 16  # what lies deeper was ignored, or else refused
_WORDS: dict[str, float | None] = {
    "true": 1.0,
    "false": 0.0,
    **dict.fromkeys(["", "n/a", "#n/a", "na", "null", "none", "?", "-"]),
}


def released_features(event: Event, settings: TopicSettings) -> Features:
    """The features that the first release would have read from the event's record.

    They are exact except for Debezium's dates, times and decimals in the registry's wire format,
    which cannot be read again without the registry.
    """
    if event.source is None:
        return event.features
    is_ignored = name_matcher(ignored_fields(settings))
    is_category = name_matcher(settings.events.categories)
    features: Features = {}
    for name, sent in _leaves(_as_sent(event.source, settings), "", 1):
        if is_ignored(name) or (value := _read(sent)) is None:
            continue
        if is_category(name) and not isinstance(value, str):
            value = f"#{value + 0.0}".removesuffix(".0")
        features[name] = value
    return features


def _as_sent(source: Source, settings: TopicSettings) -> Any:
    if source.translation is None:
        return parse_object(source.value).get("features")
    if source.topic not in settings.events.topic or (source.value or MAGIC_BYTE).startswith(
        MAGIC_BYTE
    ):
        return parse_object(source.translation.features)
    body = parse_object(source.value)
    return find(body, settings.events.features) if settings.events.features else body


def _leaves(values: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(values, str | float | int):
        yield prefix[:-1], values
    elif values is not None and depth <= _MAX_DEPTH:
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            yield from _leaves(value, f"{prefix}{key}.", depth + 1)


def _read(value: str | float) -> float | str | None:
    try:
        number = float(value)
    except ValueError:
        text = str(value).strip()
        return _WORDS.get(text.lower(), text)
    if isinstance(value, str) and "_" in value:
        return value.strip()
    return number if abs(number) < _LARGEST_NUMBER else None
