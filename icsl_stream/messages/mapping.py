"""Reads the records of a user's topic, as the settings describe them."""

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
from icsl_stream.messages.parsing import FRAMED, parse_object, write_object
from icsl_stream.settings.topics import Place, TopicSettings, place_of

Unframe = Callable[[bytes], Any]  # reads the Schema Registry's wire format
_BINARY_NUMBER_BYTES = (4, 8)  # as Kafka's IntegerSerializer and LongSerializer write one


def _as_stream(value: Any) -> str | None:
    if type(value) is not str and (number := inputs.as_id(value)) is not None:
        value = str(number)
    return value if inputs.is_stream_name(value) else None


_CHECKS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "stream": (_as_stream, f"{inputs.A_STREAM} or an integer"),
    "id": (inputs.as_id, inputs.AN_ID),
    "label": (inputs.as_label, inputs.A_LABEL),
    "time": (as_time_ms, A_TIME),
    "features": (lambda value: value if isinstance(value, dict) else None, "an object"),
}


class _Part(NamedTuple):
    role: str
    place: Place
    field: str | None
    check: Callable[[Any], Any]


class Mapping:
    """For events, or for labels."""

    def __init__(self, settings: TopicSettings, unframe: Unframe | None, *, is_label: bool) -> None:
        own = settings.labels if is_label else settings.events
        given = own.model_dump(include={"id", "time", "label"}, exclude_none=True)
        places = {role: place_of(text) for role, text in given.items()}
        places["stream"] = settings.stream_places[is_label]
        if not is_label and settings.events.features:
            places["features"] = Place("field", settings.events.features)
        self._constants = {role: at.name for role, at in places.items() if at.kind == "constant"}
        self._parts = [
            _Part(role, at, at.name if at.kind == "field" else None, _CHECKS[role][0])
            for role, at in places.items()
            if at.kind != "constant"
        ]
        self._needs_value = not is_label or any(at.kind == "field" for at in places.values())
        self._is_label, self._unframe = is_label, unframe
        fields = [part.field.removeprefix("payload.") for part in self._parts if part.field]
        self._skips_deletes = connect.DELETE_FIELDS.isdisjoint(f.partition(".")[0] for f in fields)
        # The engine drops them too, but they need not travel there, or keep to the size limit.
        self._drop_ignored = remover(ignored_fields(settings))

    def translate(self, source: Source) -> Translation | None:
        """None for a delete. Also gives the source its event time."""
        body = self._body(source)
        is_envelope = connect.is_envelope(body)
        if self._skips_deletes and connect.is_delete(body["payload"] if is_envelope else body):
            return None
        own: dict[str, Any] = self._constants.copy()
        for role, place, field, check in self._parts:
            if field is None:
                found = self._beside(place, source)
            elif (found := body.get(field)) is None:
                found = find(body, field)
            own[role] = value = check(found)
            if value is None:
                setting = f"{'labels' if self._is_label else 'events'}.{role}"
                problem = "is missing" if found is None else f"must be {_CHECKS[role][1]}"
                if is_envelope and field and find(body["payload"], field) is not None:
                    problem += f": in Connect's envelope, it is 'payload.{field}'"
                raise BadRecordError(f"{place} ({setting}) {problem}")
        source.time_ms = own.get("time", source.time_ms)
        if self._is_label:
            return Translation(own["stream"], own["id"], own["label"])
        if is_envelope:
            del body["schema"]
        self._drop_ignored(features := own.get("features", body))
        return Translation(own["stream"], own["id"], None, write_object(features))

    def _body(self, source: Source) -> dict[str, Any]:
        try:
            return read_object(source.value, self._unframe)
        except BadRecordError:
            if self._needs_value:
                raise
            return {}  # it was read only to see whether it is a delete

    def _beside(self, place: Place, source: Source) -> Any:
        """What the key or a header holds."""
        raw = source.key if place.kind == "key" else last_header(source.headers, place.name)
        if raw is None:
            return None
        if place.kind == "header":
            return _text(raw, place)
        if not place.name and not raw.startswith(FRAMED):
            text = _text(raw, place)
            return _unquoted(text) if text.startswith('"') else text
        try:
            if place.name:
                return find(read_object(raw, self._unframe), place.name)
            return self._unframe(raw) if self._unframe else parse_object(raw)
        except BadRecordError as error:
            if _is_binary_number(raw):
                raise BadRecordError(f"{_binary('the key', raw)}; or else {error}") from None
            raise BadRecordError(f"in the key, {error}") from None


def _text(raw: bytes, place: Place) -> str:
    if _is_binary_number(raw):
        raise BadRecordError(_binary(place, raw))
    try:
        return raw.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise BadRecordError(f"{place} is not UTF-8 text but binary: use a field instead") from None


def _unquoted(text: str) -> Any:
    """Connect quotes a key that is text."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise BadRecordError("the key starts with a quote, but is not JSON") from None


def _is_binary_number(raw: bytes) -> bool:
    """One of any usual size starts with a control character, which no text does."""
    return len(raw) in _BINARY_NUMBER_BYTES and raw[0] < ord("\t")


def _binary(place: Place | str, raw: bytes) -> str:
    return f"{place} is a binary number of {len(raw)} bytes, and not text: use a field instead"


def read_object(value: bytes | None, unframe: Unframe | None) -> dict[str, Any]:
    """With what a schema encodes decoded, be that in the registry or in the record itself."""
    if not (unframe and value and value.startswith(FRAMED)):
        body = parse_object(value)
    elif not isinstance(body := unframe(value), dict):
        raise BadRecordError("the value is not a record or an object")
    if connect.is_envelope(body):
        body["payload"] = connect.read_by_schema(body["payload"], body["schema"])
    return body
