"""Deserializes values in the Schema Registry's wire format."""

from collections.abc import Callable
from functools import lru_cache
from time import monotonic
from typing import Any

from icsl_stream.errors import BadRecordError, RetriableError
from icsl_stream.messages.connect import read_by_schema
from icsl_stream.messages.logical_types import CONNECT_TYPES
from icsl_stream.messages.parsing import MAX_RECORD_BYTES, TOO_LARGE, parse_json
from icsl_stream.messages.registry.avro import AvroReader
from icsl_stream.messages.registry.client import Registry

FRAME_BYTES = 5  # the magic byte, and a 4-byte schema id
CACHED_SCHEMAS = 1000

Read = Callable[[bytes], Any]


class RegistryDeserializer:
    """Decodes each value by the schema that it was written with, which is fetched once."""

    def __init__(self, registry: Registry) -> None:
        self._registry: Any = registry
        self._reader = lru_cache(CACHED_SCHEMAS)(self._new_reader)
        self._reader_or_refusal = lru_cache(CACHED_SCHEMAS)(self._try_reader)

    def read(self, value: bytes) -> Any:
        """The decoded value. Raises `RetriableError` if the registry is needed and fails."""
        if len(value) > MAX_RECORD_BYTES:
            raise BadRecordError(TOO_LARGE)
        schema_id = int.from_bytes(value[1:FRAME_BYTES], signed=True)
        if len(value) <= FRAME_BYTES or schema_id <= 0:
            raise BadRecordError("the value is neither JSON nor in the registry's wire format")
        if isinstance(read := self._reader_or_refusal(schema_id, int(monotonic())), str):
            raise BadRecordError(read)
        try:
            return read(value[FRAME_BYTES:])
        except (BadRecordError, RetriableError):
            raise
        except Exception as error:
            raise BadRecordError(
                f"the value does not fit its schema {schema_id}: {error!r:.100}"
            ) from None

    def _try_reader(self, schema_id: int, _second: int) -> Read | str:
        """The schema's reader, or the reason why it has none.

        `_second` is part of the cache's key. A refusal is thus remembered for up to a second, and
        the registry is not asked about an unknown id at every record.
        """
        try:
            return self._reader(schema_id)
        except RetriableError:
            raise
        except Exception as error:
            return f"the schema {schema_id} cannot be used: {error!s:.200}"

    def _new_reader(self, schema_id: int) -> Read:
        schema = self._registry.get_schema(schema_id)
        if not schema.schema_str:
            self._registry.clear_caches()
            raise RetriableError(f"{self._registry.url} does not answer as a Schema Registry")
        if schema.schema_type == "JSON":
            return _json_reader(schema.schema_str)
        if schema.schema_type != "AVRO":
            raise BadRecordError(f"it is {schema.schema_type}, and not Avro or JSON Schema")
        avro = AvroReader(schema, self._registry)

        def read_avro(data: bytes) -> Any:
            if len(data) > avro.limit:
                raise BadRecordError(
                    f"with the schema {schema_id}, the size limit is {avro.limit} bytes"
                )
            return avro.read(data)

        return read_avro


def _json_reader(schema_text: str) -> Read:
    """The value is not validated, so no `$ref` is followed."""
    if not any(name in schema_text for name in CONNECT_TYPES):  # then nothing is encoded
        return parse_json
    schema = parse_json(schema_text.encode())
    return lambda data: read_by_schema(parse_json(data), schema)
