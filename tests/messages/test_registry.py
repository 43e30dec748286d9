import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import jsonschema
import pytest
from confluent_kafka.schema_registry import SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import encode

from harness.processes import free_port
from harness.registry import Registry, avro, framed, record
from icsl_stream.errors import IcslError, RetriableError
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.codecs import Codecs
from icsl_stream.messages.inputs import Event
from icsl_stream.messages.outputs import Neighbour, Prediction, Reasons
from icsl_stream.messages.registry import reader
from icsl_stream.settings import checked_settings
from tests.messages.test_mapping import read
from tests.support import log
from tests.support.certificates import KEY_PASSWORD, make_certificates

HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"  # a count or a length near 2**62
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
PAYMENT = record(
    "Payment",
    id={"type": "string", "logicalType": "uuid"},
    at={"type": "long", "logicalType": "timestamp-micros"},
    day={"type": "int", "logicalType": "date"},
    amount=MONEY,
    channel={"type": "enum", "name": "Channel", "symbols": ["web", "shop"]},
    card=["null", record("Card", age=["null", "int", "string"], present="boolean")],
    tags={"type": "map", "values": {"type": "array", "items": "double"}},
)
PAID = {
    "id": UUID(int=17),
    "at": datetime(2027, 1, 15, 8, tzinfo=UTC),
    "day": date(2027, 1, 15),
    "amount": Decimal("41.50"),
    "channel": "web",
    "card": {"age": None, "present": True},
    "tags": {"risk": [0.5, float("nan")]},
}
EXPLAINED = Prediction(
    "s",
    2**64 - 1,
    "ok",
    True,
    {"true": 0.75, "1.5": 0.25},
    "builtin",
    120,
    Reasons([Neighbour(None, 1.5, 0.1), Neighbour(7, True, 0.2)], {"amount": 0.9}),
)


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def client(registry):
    with SchemaRegistryClient({"url": registry.url}) as own:
        yield own


def codecs(url, events=None, form="json", **registry):
    return Codecs(
        checked_settings(
            {
                "events": {"topic": "txns"} | (events or {}),
                "predictions": {"topic": "out", "format": form},
                "registry": {"url": url, **registry},
            }
        )
    )


def with_schema(registry, schema, payload, kind="AVRO"):
    return framed(registry.add("s", {"schema": json.dumps(schema), "schemaType": kind}), payload)


def test_logical_types_unions_and_enums_become_features(registry, client):
    event = read(codecs(registry.url, {"time": "at"}), "txns", avro(client, "t", PAYMENT, PAID))
    assert (event.id, event.time_ms) == (str(UUID(int=17)), 1_800_000_000_000)
    expected = {"day": "2027-01-15", "amount": 41.5, "channel": "web", "card.present": 1}
    assert event.features == expected | {"tags.risk.0": 0.5}


def test_each_version_of_a_schema_and_plain_json_are_read_side_by_side(registry, client):
    own = codecs(registry.url)
    avro(client, "card", record("Card", age="int"), {"age": 1})
    reference = SchemaReference("Card", "card-value", 1)
    newer = record("T", id="long", a="double", card="Card")
    values = [
        avro(client, "t", record("T", id="int", a="int", b="int"), {"id": 1, "a": 1, "b": 2}),
        avro(client, "t", newer, {"id": 2, "a": 1.5, "card": {"age": 3}}, [reference]),
        with_schema(registry, {"type": "object"}, b'{"id": 3, "a": NaN, "b": 4}', "JSON"),
        {"id": 4, "a": 5},
    ]
    expected = [{"a": 1, "b": 2}, {"a": 1.5, "card.age": 3}, {"b": 4}, {"a": 5}]
    assert [read(own, "txns", value).features for value in values] == expected
    registry.failure = 503, ""  # each schema is asked for once
    assert [read(own, "txns", value).features for value in values] == expected


def test_keys_and_our_own_format_can_have_schemas(registry, client):
    key = avro(client, "k", record("Key", txn="long", tenant="string"), {"txn": 9, "tenant": "pt"})
    event = read(codecs(registry.url, {"id": "key:txn", "stream": "key:tenant"}), "txns", {}, key)
    assert (event.stream, event.id) == ("pt", 9)
    own = codecs(registry.url, {"id": "key"})
    assert read(own, "txns", {}, with_schema(registry, "string", b"\6t-9")).id == "t-9"
    body = {"stream": "s", "id": 1, "label": "a"}
    label = avro(client, "l", record("L", stream="string", id="int", label="string"), body)
    assert read(own, "icsl.labels", label).label == "a"


@pytest.mark.parametrize(
    ("kind", "default"), [("string", None), (["null", "string"], 0), (["string", "null"], None)]
)
def test_a_schema_with_a_wrong_default_is_read_and_so_is_one_that_refers_to_it(
    registry, kind, default
):
    branch = b"" if kind == "string" else bytes([2 * kind.index("string")])
    fields = [{"name": "id", "type": "int"}, {"name": "default", "type": kind, "default": default}]
    old = {"type": "record", "name": "Old", "fields": fields}
    own, payload = codecs(registry.url), b"\2" + branch + b"\2x"
    assert read(own, "txns", with_schema(registry, old, payload)).features == {"default": "x"}
    references = [{"name": "Old", "subject": "s", "version": 1}]
    union = registry.add("u", {"schema": '["null", "Old"]', "references": references})
    assert read(own, "txns", framed(union, b"\2" + payload)).features == {"default": "x"}


def doubling(levels):
    schema = record("R0", a="null")
    for level in range(1, levels):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    return schema


@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        ("string", HUGE, "does not fit its schema"),
        ({"type": "array", "items": "boolean"}, HUGE + bytes(1000), "does not fit its schema"),
        ({"type": "map", "values": "null"}, HUGE + bytes(1000), "does not fit its schema"),
        ({"type": "array", "items": "null"}, HUGE, "could fill the RAM"),
        ({"type": "array", "items": record("Empty")}, HUGE, "could fill the RAM"),
        (doubling(40), b"\0", "could fill the RAM"),
        ({"type": "array", "items": ["int", doubling(10)]}, HUGE + b"\2" * 9999, "size limit is"),
        (["null", "T"], b"\2" * 200_000, "contains itself"),
        (MONEY, b"\x80\xb5\x18" + b"\x7f" * 200_000, "a decimal is over the limit"),
        ("string", bytes(300_000), "too large"),
        ("no.such.Type", b"\0", "the schema 1 cannot be used"),
        ("\ud800", b"\0", "the schema 1 cannot be used"),
    ],
    ids=range(12),
)
def test_a_crafted_value_is_a_dead_letter(registry, kind, payload, reason):
    value = with_schema(registry, record("T", x=kind), payload)
    assert reason in read(codecs(registry.url), "txns", value)


def test_a_damaged_value_never_raises(registry, client):
    own, value = codecs(registry.url, {"time": "at"}), avro(client, "t", PAYMENT, PAID)

    @given(st.integers(5, len(value)), st.binary(max_size=12), st.integers(0, 30))
    def check(at, noise, lost):
        assert isinstance(read(own, "txns", value[:at] + noise + value[at + lost :]), Event | str)

    check()


def test_an_unknown_schema_is_a_dead_letter_until_it_is_registered(registry, monkeypatch):
    own, value = codecs(registry.url), framed(1, b'{"id": 1}')
    monkeypatch.setattr(reader, "monotonic", lambda: 0)
    for _ in range(3):
        assert (
            read(own, "txns", value) == "the schema 1 cannot be used: the registry does not have it"
        )
    assert "wire format" in read(own, "txns", framed(2**31, b"{}"))
    assert len(registry.requests) == 1
    with_schema(registry, {}, b"", "JSON")
    monkeypatch.setattr(reader, "monotonic", lambda: 1)
    assert read(own, "txns", value).id == 1
    assert "PROTOBUF" in read(own, "txns", with_schema(registry, "", b"\0", "PROTOBUF"))


@pytest.mark.parametrize(
    "failure",
    [(500, ""), (429, ""), (403, {"error_code": 40301}), (404, "<p>"), (200, "<p>"), (200, {})],
)
def test_a_failing_registry_is_retried_and_makes_no_dead_letter(registry, client, failure):
    own, value = codecs(registry.url, form="avro"), avro(client, "t", PAYMENT, PAID)
    registry.failure = failure
    with pytest.raises(RetriableError):
        read(own, "txns", value)
    with pytest.raises(RetriableError):
        own.write_prediction(EXPLAINED)
    registry.failure = None
    assert read(own, "txns", value).features["amount"] == 41.5
    assert own.write_prediction(EXPLAINED)


def test_a_registry_that_is_down_or_misnamed_is_retried(registry):
    for url in (f"http://127.0.0.1:{free_port()}", f"{registry.url}/wrong"):
        with pytest.raises(RetriableError, match="registry http://127"):
            read(codecs(url), "txns", framed(1, b"{}"))


def test_a_json_schemas_references_are_not_fetched(registry, monkeypatch):
    lookups = []
    monkeypatch.setattr("referencing.Registry.get_or_retrieve", lambda *uri: lookups.append(uri))
    schema = {"properties": {"a": {"$ref": f"{registry.url}/elsewhere.json"}}}
    value = with_schema(registry, schema, b'{"id": 1, "a": 2}', "JSON")
    assert read(codecs(registry.url), "txns", value).features == {"a": 2}
    assert (registry.requests, lookups) == (["/schemas/ids/1"], [])


def test_the_login_and_mutual_tls_work_and_stay_out_of_errors(tmp_path):
    folder = make_certificates(tmp_path)
    good = {"username": "me", "password": "hunter2", "key_password": KEY_PASSWORD} | {
        f"{kind}_file": folder / name
        for kind, name in {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}.items()
    }
    with Registry("me:hunter2", folder) as registry:
        value = with_schema(registry, {}, b'{"id": 1}', "JSON")
        assert read(codecs(registry.url, **good), "txns", value).id == 1
        for change, message in [
            ({"password": "hunter3"}, "HTTP 401: check registry.username and [a-z., ]+$"),
            ({"ca_file": folder / "other-ca.pem"}, "CERTIFICATE_VERIFY_FAILED"),
            ({"ca_file": folder / "none.pem"}, "bad setting registry"),
            ({"key_password": None}, "bad setting registry"),
        ]:
            with pytest.raises(IcslError, match=message) as raised:
                read(codecs(registry.url, **good | change), "txns", value)
            assert "hunter" not in str(raised.value)


def test_an_avro_prediction_has_its_reasons_and_is_the_same_from_any_worker(registry, client):
    value = codecs(registry.url, form="avro").write_prediction(EXPLAINED)
    assert list(registry.subjects) == ["out-value"]
    neighbours = [
        {"id": None, "label": "1.5", "distance": 0.1},
        {"id": "7", "label": "true", "distance": 0.2},
    ]
    assert AvroDeserializer(client)(value) == json.loads(encode(EXPLAINED)) | {
        "id": str(2**64 - 1),
        "label": "true",
        "reasons": {"neighbours": neighbours, "features": {"amount": 0.9}},
    }
    registry.is_read_only = True
    assert codecs(registry.url, form="avro").write_prediction(EXPLAINED) == value


def test_a_json_schema_prediction_is_the_plain_one_in_a_frame(registry):
    value = codecs(registry.url, form="json-schema").write_prediction(EXPLAINED)
    assert value == framed(1, encode(EXPLAINED))
    jsonschema.validate(json.loads(value[5:]), json.loads(registry.schemas[0]["schema"]))


def test_after_a_crash_an_avro_prediction_is_repeated_byte_for_byte(
    registry, tmp_path, monkeypatch
):
    tables = {"registry": {"url": registry.url}, "predictions": {"format": "avro"}}
    monkeypatch.setattr(log, "TOPICS", Topics(checked_settings(tables)))
    logs = log.Logs()
    logs.add_input([{"id": 1, "features": {"x": 1}}])
    logs.writes_left = 2  # the journal's part, and then the prediction
    with pytest.raises(log.CrashError):
        logs.run(logs.start(log.new_table(tmp_path)))
    monkeypatch.setattr(log, "TOPICS", Topics(checked_settings({})))  # the format has changed
    logs.run(logs.start(log.new_table(tmp_path)))
    first, repeat = logs.values["icsl.predictions"]
    assert first == repeat
    assert first.startswith(framed(1, b""))
