"""Reads a record's values as flat features: numbers and categories, as the settings say."""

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

MAX_DEPTH = 16
MAX_NAME_CHARS = 256
MAX_CATEGORY_CHARS = 100  # longer text is prose, whose spellings are not worth comparing
_NUMBER_TYPES = (float, int)


class FeatureReader:
    """Reads an event's features, wherever it comes from. Nested values get dotted names, and
    gaps are left out.

    >>> FeatureReader().read({"card": {"present": True, "age": None}, "sums": [1, "$2"]})
    {'card.present': 1.0, 'sums.0': 1.0, 'sums.1': 2.0}
    """

    def __init__(
        self,
        ignored: Collection[str] = (),
        categories: Collection[str] = (),
        decimal: DecimalMark = ".",
    ) -> None:
        """`ignored` and `categories` are names, as the settings give them."""
        self.decimal = decimal
        self._ignored, self._categories = ignored, categories
        self._names_any = bool(ignored or categories)
        self.is_ignored = name_matcher(ignored)
        self.is_named = name_matcher([*ignored, *categories])
        self.is_named_in_any_case = name_matcher([*ignored, *categories], IGNORECASE)

    def with_decimal(self, decimal: DecimalMark) -> "FeatureReader":
        return FeatureReader(self._ignored, self._categories, decimal)

    def read(self, features: dict[str, Any], verbatim: Collection[str] = ()) -> Features:
        """The text of the features in `verbatim` has been read before, and stays as it is.
        `features` may be changed."""
        if are_plain(features.values()) and max(map(len, features), default=0) <= MAX_NAME_CHARS:
            if self._names_any:
                self._apply_names(features)
            return features
        flat: Features = {}
        self._collect(features, "", 1, verbatim, flat)
        return flat

    def _apply_names(self, numbers: dict[str, Any]) -> None:
        for name in list(filter(self.is_named, numbers)):
            if self.is_ignored(name):
                del numbers[name]
            else:
                numbers[name] = read_code(numbers[name])

    def _collect(
        self,
        values: dict[str, Any],
        prefix: str,
        depth: int,
        verbatim: Collection[str],
        flat: Features,
    ) -> None:
        if depth > MAX_DEPTH:
            raise BadRecordError(f"features are nested deeper than the limit of {MAX_DEPTH} levels")
        names_any, decimal = self._names_any, self.decimal
        for key, value in values.items():
            name = prefix + key
            if len(name) > MAX_NAME_CHARS:
                raise BadRecordError(
                    f"a feature name is over the limit of {MAX_NAME_CHARS} characters"
                )
            is_named = names_any and self.is_named(name)
            if is_named and self.is_ignored(name):
                continue
            if isinstance(value, str):
                if name not in verbatim:
                    value = read_code(value, decimal) if is_named else read_text(value, decimal)
            elif isinstance(value, _NUMBER_TYPES):
                if is_named:
                    value = read_code(value)
                else:
                    value = float(value) if abs(value) < LARGEST_NUMBER else None
            elif value is not None:
                if not isinstance(value, dict):
                    value = {str(at): item for at, item in enumerate(value)}
                self._collect(value, name + ".", depth + 1, verbatim, flat)
                continue
            if value is not None:
                if name in flat:
                    raise BadRecordError(f"two features flatten to the same name, {name!r}")
                flat[name] = value


DEFAULT_READER = FeatureReader()
flatten = DEFAULT_READER.read


def verbatim_names(features: Features) -> list[str]:
    """Of features that have been read, those that a reader with other settings would change.

    >>> verbatim_names({"sum": 1.5, "city": "Faro", "land": "NA", "size": "1,5"})
    ['land', 'size']
    """
    return [
        name
        for name, value in features.items()
        if isinstance(value, str) and not value == read_text(value, ".") == read_text(value, ",")
    ]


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


def are_plain(values: Iterable[Any]) -> bool:
    """Whether all are usable numbers already, which is quicker to see than to convert each."""
    try:
        return hypot(*values) < LARGEST_NUMBER
    except (TypeError, OverflowError):
        return False


def feature_reader(settings: TopicSettings) -> FeatureReader:
    """
    >>> reader = feature_reader(TopicSettings(events={"ignore": "card", "categories": "*_code"}))
    >>> reader.read({"card": {"number": 4111}, "sum": "12.5", "zip_code": 4011, "land_code": "NA"})
    {'sum': 12.5, 'zip_code': '#4011', 'land_code': 'NA'}
    """
    events = settings.events
    return FeatureReader(ignored_fields(settings), events.categories, events.decimal)


def ignored_fields(settings: TopicSettings) -> set[str]:
    """With those that hold the stream, id, time or label, in the record or among its features."""
    events = settings.events
    others = map(place_of, filter(None, [events.id, events.time, settings.labels.label]))
    places = [settings.stream_places[0], *others] if events.topic else []
    roles = [place.name for place in places if place.kind == "field"]
    return {*events.ignore, *roles, *(name.removeprefix(f"{events.features}.") for name in roles)}
