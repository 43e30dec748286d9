"""Flattens a record's nested values into features, each of which is a number or a category."""

from collections.abc import Collection, Iterable
from math import hypot
from re import IGNORECASE
from typing import Any
from unicodedata import normalize

from icsl_stream.errors import BadRecordError
from icsl_stream.features.names import name_matcher
from icsl_stream.features.values import LARGEST_NUMBER, read_code, read_text
from icsl_stream.settings.topics import TopicSettings, place_of
from icsl_stream.settings.values import DecimalMark

Features = dict[str, float | str]

MAX_DEPTH = 16  # levels of nesting
MAX_NAME_CHARS = 256
MAX_CATEGORY_CHARS = 100  # longer text is prose, whose spellings are not worth comparing
_NUMBER_TYPES = (float, int)


class FeatureReader:
    """Reads an event's features, whether the event comes from Kafka, a file or Python.

    Nested values get dotted names, and missing values are left out.

    >>> FeatureReader().read({"card": {"present": True, "age": None}, "sums": [1, "$2"]})
    {'card.present': 1.0, 'sums.0': 1.0, 'sums.1': 2.0}
    """

    def __init__(
        self,
        ignored: Collection[str] = (),
        categories: Collection[str] = (),
        decimal: DecimalMark = ".",
    ) -> None:
        """The arguments are the settings `events.ignore`, `events.categories` and `events.decimal`.

        A feature that either list of patterns matches is called "declared".
        """
        self.decimal = decimal
        self._ignored = ignored
        self._categories = categories
        self._has_declared = bool(ignored or categories)
        self.is_ignored = name_matcher(ignored)
        self.is_declared = name_matcher([*ignored, *categories])
        self.is_declared_in_any_case = name_matcher([*ignored, *categories], IGNORECASE)

    def with_decimal(self, decimal: DecimalMark) -> "FeatureReader":
        return FeatureReader(self._ignored, self._categories, decimal)

    def read(self, features: dict[str, Any], verbatim: Collection[str] = ()) -> Features:
        """Flatten and convert the values. The dictionary may be changed, and returned.

        The features named in `verbatim` have been read before, so their text stays as it is.
        """
        if (
            are_plain_numbers(features.values())
            and max(map(len, features), default=0) <= MAX_NAME_CHARS
        ):
            if self._has_declared:
                self._apply_declarations(features)
            return features
        flat: Features = {}
        self._flatten_into(features, "", 1, verbatim, flat)
        return flat

    def _apply_declarations(self, numbers: dict[str, Any]) -> None:
        for name in list(filter(self.is_declared, numbers)):
            if self.is_ignored(name):
                del numbers[name]
            else:
                numbers[name] = read_code(numbers[name])

    def _flatten_into(
        self,
        values: dict[str, Any],
        prefix: str,
        depth: int,
        verbatim: Collection[str],
        flat: Features,
    ) -> None:
        if depth > MAX_DEPTH:
            raise BadRecordError(f"features are nested deeper than the limit of {MAX_DEPTH} levels")
        has_declared = self._has_declared
        decimal = self.decimal
        for key, value in values.items():
            name = prefix + key
            if len(name) > MAX_NAME_CHARS:
                raise BadRecordError(
                    f"a feature name is over the limit of {MAX_NAME_CHARS} characters"
                )
            is_declared = has_declared and self.is_declared(name)
            if is_declared and self.is_ignored(name):
                continue
            if isinstance(value, str):
                if name not in verbatim:
                    value = read_code(value, decimal) if is_declared else read_text(value, decimal)
            elif isinstance(value, _NUMBER_TYPES):
                if is_declared:
                    value = read_code(value)
                else:
                    value = float(value) if abs(value) < LARGEST_NUMBER else None
            elif value is not None:
                if not isinstance(value, dict):
                    value = {str(at): item for at, item in enumerate(value)}
                self._flatten_into(value, name + ".", depth + 1, verbatim, flat)
                continue
            if value is not None:
                if name in flat:
                    raise BadRecordError(f"two features flatten to the same name, {name!r}")
                flat[name] = value


DEFAULT_READER = FeatureReader()
flatten = DEFAULT_READER.read


def verbatim_names(features: Features) -> list[str]:
    """The names of the text features that could change if they were read a second time.

    A writer lists them in the record's `verbatim` field, so that a reader with other settings
    leaves them as they are.

    >>> verbatim_names({"sum": 1.5, "city": "Faro", "land": "NA", "size": "1,5"})
    ['land', 'size']
    """
    return [
        name
        for name, value in features.items()
        if isinstance(value, str) and not value == read_text(value, ".") == read_text(value, ",")
    ]


def category_key(text: str) -> str:
    """The text by which categories are compared.

    It ignores letter case, Unicode form and a final period. A single letter keeps its case, because
    `m` and `M` are often different codes.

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


def are_plain_numbers(values: Iterable[Any]) -> bool:
    """Whether all values are finite numbers under `LARGEST_NUMBER`, and so need no conversion.

    One call of `hypot` checks them all, which is quicker than a loop.
    """
    try:
        return hypot(*values) < LARGEST_NUMBER
    except (TypeError, OverflowError):
        return False


def feature_reader(settings: TopicSettings) -> FeatureReader:
    """The reader that the `[events]` settings describe.

    >>> reader = feature_reader(TopicSettings(events={"ignore": "card", "categories": "*_code"}))
    >>> reader.read({"card": {"number": 4111}, "sum": "12.5", "zip_code": 4011, "land_code": "NA"})
    {'sum': 12.5, 'zip_code': '#4011', 'land_code': 'NA'}
    """
    events = settings.events
    return FeatureReader(ignored_fields(settings), events.categories, events.decimal)


def ignored_fields(settings: TopicSettings) -> set[str]:
    """The fields that are not features.

    They are those in `events.ignore`, and those that hold the stream, id, time or label, whether at
    the top of the record or inside its features.
    """
    events = settings.events
    others = map(place_of, filter(None, [events.id, events.time, settings.labels.label]))
    places = [settings.stream_places[0], *others] if events.topic else []
    roles = [place.name for place in places if place.kind == "field"]
    return {*events.ignore, *roles, *(name.removeprefix(f"{events.features}.") for name in roles)}
