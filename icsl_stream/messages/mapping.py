"""Reads the records of a user's own topic, whose layout `[events]` or `[labels]` describes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from icsl_stream.errors import BadRecordError
from icsl_stream.features.event_time import A_TIME, as_time_ms
from icsl_stream.features.names import find, remover
from icsl_stream.features.reader import ignored_fields
from icsl_stream.messages import connect, inputs
from icsl_stream.messages.headers import last_header
from icsl_stream.messages.inputs import Source, Translation
from icsl_stream.messages.parsing import MAGIC_BYTE, parse_object, write_object
from icsl_stream.settings.topics import Place, TopicSettings, place_of

Unframe = Callable[[bytes], Any]  # reads the Schema Registry's wire format
_BINARY_NUMBER_BYTES = (4, 8)  # as Kafka's IntegerSerializer and LongSerializer write one


def _as_stream(value: Any) -> str | None:
    if type(value) is not str and (number := inputs.as_id(value)) is not None:
        value = str(number)
    return value if inputs.is_stream_name(value) else None


# For each role, a function that returns the value or else None, and what the value must be.
_CHECKS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "stream": (_as_stream, f"{inputs.A_STREAM} or an integer"),
    "id": (inputs.as_id, inputs.AN_ID),
    "label": (inputs.as_label, inputs.A_LABEL),
    "time": (as_time_ms, A_TIME),
    "features": (lambda value: value if isinstance(value, dict) else None, "an object"),
}


class _Extractor(NamedTuple):
    """How to get one value, such as the id, out of a record."""

    role: str  # a key of `_CHECKS`
    place: Place
    field: str | None  # the place's name if it is a field, else None
    check: Callable[[Any], Any]


class RecordMapping:
    """Finds the stream, the id, the time and the features or the label in a user's records.

    One instance reads events, and another reads labels.
    """

    def __init__(self, settings: TopicSettings, unframe: Unframe | None, *, is_label: bool) -> None:
        table = settings.labels if is_label else settings.events
        given = table.model_dump(include={"id", "time", "label"}, exclude_none=True)
        places = {role: place_of(text) for role, text in given.items()}
        places["stream"] = settings.stream_places[is_label]
        if not is_label and settings.events.features:
            places["features"] = Place("field", settings.events.features)
        self._constants = {role: at.name for role, at in places.items() if at.kind == "constant"}
        self._extractors = [
            _Extractor(role, at, at.name if at.kind == "field" else None, _CHECKS[role][0])
            for role, at in places.items()
            if at.kind != "constant"
        ]
        self._needs_value = not is_label or any(at.kind == "field" for at in places.values())
        self._is_label = is_label
        self._unframe = unframe
        fields = [
            extractor.field.removeprefix("payload.")
            for extractor in self._extractors
            if extractor.field
        ]
        self._skips_deletes = connect.DELETE_FIELDS.isdisjoint(f.partition(".")[0] for f in fields)
        # The engine would drop these fields too. Dropping them here saves sending them there, and
        # keeps them from counting against the size limit.
        self._drop_ignored = remover(ignored_fields(settings))

    def translate(self, source: Source) -> Translation | None:
        """The record's content, or None for a delete.

        If the settings name a place for the time, this also sets `source.time_ms`.
        """
        body = self._body(source)
        is_envelope = connect.is_envelope(body)
        if self._skips_deletes and connect.is_delete(body["payload"] if is_envelope else body):
            return None
        values: dict[str, Any] = self._constants.copy()
        for role, place, field, check in self._extractors:
            if field is None:
                found = self._from_key_or_header(place, source)
            elif (found := body.get(field)) is None:
                found = find(body, field)
            values[role] = value = check(found)
            if value is None:
                setting = f"{'labels' if self._is_label else 'events'}.{role}"
                problem = "is missing" if found is None else f"must be {_CHECKS[role][1]}"
                if is_envelope and field and find(body["payload"], field) is not None:
                    problem += f": in Connect's envelope, it is 'payload.{field}'"
                raise BadRecordError(f"{place} ({setting}) {problem}")
        source.time_ms = values.get("time", source.time_ms)
        if self._is_label:
            return Translation(values["stream"], values["id"], values["label"])
        if is_envelope:
            del body["schema"]
        self._drop_ignored(features := values.get("features", body))
        return Translation(values["stream"], values["id"], None, write_object(features))

    def _body(self, source: Source) -> dict[str, Any]:
        try:
            return read_object(source.value, self._unframe)
        except BadRecordError:
            if self._needs_value:
                raise
            return {}  # it was read only to see whether it is a delete

    def _from_key_or_header(self, place: Place, source: Source) -> Any:
        """The value at a place in the record's key or headers, or None if it is not there."""
        raw = source.key if place.kind == "key" else last_header(source.headers, place.name)
        if raw is None:
            return None
        if place.kind == "header":
            return _as_text(raw, place)
        if not place.name and not raw.startswith(MAGIC_BYTE):
            text = _as_text(raw, place)
            return _unquoted(text) if text.startswith('"') else text
        try:
            if place.name:
                return find(read_object(raw, self._unframe), place.name)
            return self._unframe(raw) if self._unframe else parse_object(raw)
        except BadRecordError as error:
            if _is_binary_number(raw):
                raise BadRecordError(
                    f"{_binary_number_message('the key', raw)}; or else {error}"
                ) from None
            raise BadRecordError(f"in the key, {error}") from None


def _as_text(raw: bytes, place: Place) -> str:
    if _is_binary_number(raw):
        raise BadRecordError(_binary_number_message(place, raw))
    try:
        return raw.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise BadRecordError(f"{place} is not UTF-8 text but binary: use a field instead") from None


def _unquoted(text: str) -> Any:
    """Kafka Connect writes a text key as a JSON string, with quotes."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise BadRecordError("the key starts with a quote, but is not JSON") from None


def _is_binary_number(raw: bytes) -> bool:
    """A binary integer of any usual size starts with a control character, and text does not."""
    return len(raw) in _BINARY_NUMBER_BYTES and raw[0] < ord("\t")


def _binary_number_message(place: Place | str, raw: bytes) -> str:
    return f"{place} is a binary number of {len(raw)} bytes, and not text: use a field instead"


def read_object(value: bytes | None, unframe: Unframe | None) -> dict[str, Any]:
    """Parse a record's value, and decode its logical types if it has a schema.

    The schema can be in the Schema Registry, or in Connect's envelope around the value.
    """
    if not (unframe and value and value.startswith(MAGIC_BYTE)):
        body = parse_object(value)
    elif not isinstance(body := unframe(value), dict):
        raise BadRecordError("the value is not a record or an object")
    if connect.is_envelope(body):
        body["payload"] = connect.read_by_schema(body["payload"], body["schema"])
    return body
