"""Records as Kafka Connect's converters and Debezium write them."""

import json
from base64 import b64encode
from io import BytesIO

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from fastavro import schemaless_writer
from hypothesis import given
from hypothesis import strategies as st

from harness.registry import framed, record
from icsl_stream.messages.codecs import Codecs
from icsl_stream.messages.inputs import Event, Source
from icsl_stream.settings import checked_settings
from tests.messages.test_mapping import JSON_VALUES, MS, codecs, read

CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
DECIMAL, VARIABLE_DECIMAL = CONNECT + "Decimal", "io.debezium.data.VariableScaleDecimal"
MOMENT = "2027-01-15 08:00:00+00:00"
NEVER = 2**63 - 1
FORMS = ["envelope", "avro", "json schema"]


def unscaled(number):
    return number.to_bytes(16, signed=True)


def as_json(body):
    return json.dumps(body, default=lambda raw: b64encode(raw).decode()).encode()


def sent(form, name, value, **places):
    """What is read from a row whose optional field `x` has a named type, of scale 2."""
    registry = SchemaRegistryClient.new_client({"url": "mock://"})
    row, scale = {"n": 1, "x": value}, {"scale": "2"}
    places = {"id": "n"} | places
    if form == "envelope":
        fields = [{"field": "x", "type": "bytes", "name": name, "parameters": scale}]
        data = as_json({"schema": {"type": "struct", "fields": fields}, "payload": row})
        places = {role: f"payload.{at}" for role, at in places.items()} | {"features": "payload"}
    elif form == "avro":
        kind = {"type": "bytes" if name == DECIMAL else "long"}
        if name == VARIABLE_DECIMAL:
            kind = record(name, scale="int", value="bytes")
        kind |= {"connect.name": name, "connect.parameters": scale}
        schema, payload = record("Row", n="int", x=["null", kind]), BytesIO()
        schemaless_writer(payload, schema, row)
        number = registry.register_schema("s", Schema(json.dumps(schema), "AVRO"))
        data = framed(number, payload.getvalue())
    else:
        x = {"oneOf": [{"type": "null"}, {"title": name, "connect.parameters": scale}]}
        schema = {"type": "object", "properties": {"x": x}}
        number = registry.register_schema("s", Schema(json.dumps(schema), "JSON"))
        data = framed(number, as_json(row))
    tables = {"events": {"topic": "txns"} | places, "registry": {"url": "http://127.0.0.1:1"}}
    return read(Codecs(checked_settings(tables), registry), "txns", data)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        (DECIMAL, unscaled(-120050), -1200.5),
        (DECIMAL, None, None),
        (VARIABLE_DECIMAL, {"scale": 3, "value": unscaled(1500)}, 1.5),
        (VARIABLE_DECIMAL, {"scale": -2, "value": unscaled(15)}, 1500),
        (VARIABLE_DECIMAL, {"scale": -(2**31), "value": unscaled(1)}, None),
        (CONNECT + "Date", 20833, "2027-01-15"),
        (CONNECT + "Time", 30_600_000, "08:30:00"),
        (CONNECT + "Timestamp", MS, MOMENT),
        (DEBEZIUM + "Date", -1, "1969-12-31"),
        (DEBEZIUM + "Date", 2**31 - 1, None),
        (DEBEZIUM + "Time", 30_600_000, "08:30:00"),
        (DEBEZIUM + "MicroTime", 30_600 * 10**6, "08:30:00"),
        (DEBEZIUM + "MicroTime", -1, None),
        (DEBEZIUM + "NanoTime", 30_600 * 10**9, "08:30:00"),
        (DEBEZIUM + "Timestamp", MS, MOMENT),
        (DEBEZIUM + "MicroTimestamp", MS * 10**3, MOMENT),
        (DEBEZIUM + "MicroTimestamp", NEVER, None),
        (DEBEZIUM + "NanoTimestamp", MS * 10**6, MOMENT),
        (DEBEZIUM + "Year", 2027, 2027),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_named_type_is_the_same_feature_from_every_converter(form, name, value, expected):
    assert sent(form, name, value).features == ({} if expected is None else {"x": expected})


@pytest.mark.parametrize("form", FORMS)
def test_a_decimal_can_be_the_id_and_a_date_the_time(form):
    assert sent(form, DECIMAL, unscaled(1700), id="x").id == 17
    assert sent(form, DECIMAL, unscaled(100 * (10**25 + 1)), id="x").id == str(10**25 + 1)
    assert sent(form, DEBEZIUM + "Date", 20833, time="x").time_ms == 20833 * 86_400_000
    assert "(events.time) is missing" in sent(form, DEBEZIUM + "Timestamp", NEVER, time="x")


@pytest.mark.parametrize(
    ("kind", "logical_type"),
    [
        ("int", "date"),
        ("int", "time-millis"),
        ("long", "time-micros"),
        ("long", "timestamp-millis"),
        ("long", "local-timestamp-micros"),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_an_avro_time_out_of_range_is_a_gap(kind, logical_type, sign):
    registry, payload = SchemaRegistryClient.new_client({"url": "mock://"}), BytesIO()
    far = sign * (NEVER if kind == "long" else 2**31 - 1)
    schemaless_writer(
        payload, record("Row", id="int", x=kind, y="int"), {"id": 1, "x": far, "y": 2}
    )
    schema = record("Row", id="int", x={"type": kind, "logicalType": logical_type}, y="int")
    data = framed(registry.register_schema("s", Schema(json.dumps(schema))), payload.getvalue())
    tables = {"events": {"topic": "txns"}, "registry": {"url": "http://127.0.0.1:1"}}
    assert read(Codecs(checked_settings(tables), registry), "txns", data).features == {"y": 2}


MONEY = {"type": "bytes", "name": DECIMAL, "parameters": {"scale": "1"}}
NESTED = {
    "type": "struct",
    "fields": [
        {"field": "id"} | MONEY,
        {"field": "a", "type": "array", "items": MONEY},
        {"field": "b", "type": "map", "keys": {"type": "string"}, "values": MONEY},
        {"field": "c", "type": "int32", "name": CONNECT + "Date"},
    ],
}


def test_an_envelope_is_read_at_any_depth_and_in_the_key_and_its_schema_is_no_feature():
    key = as_json({"schema": NESTED, "payload": {"id": unscaled(70)}})
    value = as_json({"schema": NESTED, "payload": {"a": [unscaled(15), 2.5], "b": {"k": b"\5"}}})
    event = read(codecs({"id": "key:payload.id"}), "txns", value, key)
    assert event.id == 7
    assert event.features == {"payload.a.0": 1.5, "payload.a.1": 2.5, "payload.b.k": 0.5}
    assert "it is 'payload.id'" in read(codecs(), "txns", key)


@pytest.mark.parametrize("payload", [{"id": "12.50"}, {"id": "A" * 1000}, {"c": "2027-01-15"}])
def test_a_value_that_does_not_fit_its_envelope_is_a_dead_letter(payload):
    value = {"schema": NESTED, "payload": payload}
    assert "does not fit its Connect schema" in read(codecs(), "txns", value)


SCHEMAS = st.dictionaries(
    st.sampled_from(["name", "fields", "items", "values", "oneOf", "parameters", "properties"]),
    JSON_VALUES | st.sampled_from([DECIMAL, VARIABLE_DECIMAL, CONNECT + "Time", NESTED["fields"]]),
)


@given(SCHEMAS, st.dictionaries(st.sampled_from(["a", "c", "id", "scale", "value"]), JSON_VALUES))
def test_any_envelope_gives_an_event_or_a_dead_letter(schema, payload):
    value = {"schema": schema | {"type": "struct"}, "payload": payload}
    assert isinstance(read(codecs({"id": "key"}), "txns", value, b"k"), Event | str)


SOURCE = {"connector": "postgresql", "table": "payments"}
DELETE = {"op": "d", "before": {"id": 1}, "after": None}


@pytest.mark.parametrize(
    "value",
    [
        DELETE,
        {"op": "d", "source": SOURCE, "tenant": "pt"},
        {"op": "t", "source": SOURCE, "ts_ms": MS},
        {"op": "m", "source": SOURCE, "message": {"prefix": "note"}},
        {"schema": {"type": "struct"}, "payload": DELETE},
        {"schema": None, "payload": None},
        {"id": 1, "amount": 0, "__deleted": "true"},
        {"id": 1, "amount": 0, "__op": "d"},
    ],
)
def test_a_delete_is_neither_an_event_nor_a_label(value):
    own = codecs({"id": "key"}, {"id": "key", "label": "constant:fraud"})
    for topic, origin in (("txns", ""), ("backs", ""), ("icsl.resent", "txns")):
        headers = [("icsl-origin", origin.encode())]
        assert own.translate(topic, [Source(topic, 0, 0, 1, b"1", as_json(value), headers)]) == []


@pytest.mark.parametrize(
    "value",
    [
        {"op": "d"},
        {"op": "d", "amount": 5, "source": "web"},
        {"op": "t", "before": 10, "after": None, "account": "a"},
        {"op": "u", "before": {"id": 1}, "after": {"id": 1}, "source": SOURCE},
        {"amount": 5, "__deleted": "false"},
    ],
)
def test_a_record_that_only_resembles_a_delete_is_read(value):
    assert read(codecs({"id": "key"}), "txns", value, b"1").features


def test_deletes_are_read_where_the_settings_ask_for_their_fields():
    own = codecs(labels={"id": "before.id", "label": "constant:left"})
    assert read(own, "backs", DELETE).label == "left"
