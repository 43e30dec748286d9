"""Serializes predictions as Avro or JSON Schema, in the Schema Registry's wire format."""

from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

from confluent_kafka.schema_registry import topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError
from msgspec import json, to_builtins

from icsl_stream.errors import RetriableError
from icsl_stream.features.classes import class_name
from icsl_stream.messages.outputs import Prediction
from icsl_stream.messages.registry.client import Registry, UnknownSchemaError
from icsl_stream.settings.topics import TopicSettings

_SCHEMAS = files("icsl_stream") / "topics/schemas"
_DUMMY_PREDICTION = Prediction("", "", "ok", None, {}, "", 0)


def prediction_writer(registry: Registry, settings: TopicSettings) -> Callable[[Prediction], bytes]:
    """Makes the function that serializes a prediction.

    The schema is looked up first, and registered only if it is missing, since that takes more
    permissions.
    """
    context = SerializationContext(settings.predictions_topic, MessageField.VALUE)
    make_serializer = (
        _avro_serializer if settings.predictions.format == "avro" else _json_serializer
    )
    for registers in (False, True):
        config = {
            "auto.register.schemas": registers,
            "subject.name.strategy": topic_subject_name_strategy,
        }
        serializer = make_serializer(registry, config)
        with suppress(UnknownSchemaError, SerializationError):
            serializer(_DUMMY_PREDICTION, context)  # from now on it knows the schema's id
            break
    else:
        raise RetriableError(f"the registry {registry.url} does not take the predictions' schema")
    return lambda prediction: serializer(prediction, context)


def _json_serializer(registry: Any, config: dict[str, Any]) -> Any:
    schema = (_SCHEMAS / "prediction.json").read_text()
    return JSONSerializer(
        schema, registry, conf=config | {"validate": False}, json_encode=json.encode
    )


def _avro_serializer(registry: Any, config: dict[str, Any]) -> Any:
    return AvroSerializer(registry, (_SCHEMAS / "prediction.avsc").read_text(), _as_record, config)


def _as_record(prediction: Any, _: SerializationContext) -> dict[str, Any]:
    """Ids and labels are written as text, since most Avro tools handle wider unions badly."""
    record = to_builtins(prediction)
    for each in (record, *record.get("reasons", {}).get("neighbours", ())):
        each["id"] = None if each["id"] is None else str(each["id"])
        each["label"] = None if each["label"] is None else class_name(each["label"])
    return record
