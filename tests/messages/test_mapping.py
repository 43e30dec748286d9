import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.features.event_time import as_time_ms
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.messages.codecs import Codecs
from icsl_stream.messages.headers import MAX_HEADER_BYTES, bounded, size_of_headers
from icsl_stream.messages.inputs import Event, Label, Source, stream_of
from icsl_stream.settings import checked_settings, load_settings

MS = 1_800_000_000_000
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


def codecs(events=None, labels=None):
    events, labels = {"topic": "txns"} | (events or {}), {"topic": "backs"} | (labels or {})
    return Codecs(checked_settings({"events": events, "labels": labels}))


def read(own, topic, value, key=None, headers=None, then=None):
    """The record, or the reason of its dead letter, after the trip through the ordered topic."""
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    sources = own.translate(topic, [Source(topic, 0, 0, 7, key, value, headers)])
    refused = []
    records = list(
        (then or own).decode(unpack(pack(sources), list[Source]), "icsl.labels", refused)
    )
    (found,) = [*records, *(letter.reason for letter in refused)]
    return found


def test_a_flat_records_id_stream_time_and_label_are_not_features():
    own = codecs({"id": "txn.id", "stream": "tenant", "time": "at"}, {"label": "is_fraud"})
    value = {"txn": {"id": 17, "sum": "9.5"}, "tenant": 4, "at": MS, "is_fraud": 1, "stream": "x"}
    event = read(own, "txns", value)
    assert (event.stream, event.id, event.time_ms) == ("4", 17, MS)
    assert event.features == {"txn.sum": 9.5, "stream": "x"}


def test_an_ignored_field_need_not_keep_to_the_limits_on_features():
    value = {"id": 1, "raw": {"request": {"x" * 300: 1}, "size": 2}}
    assert "over the limit" in read(codecs(), "txns", value)
    assert read(codecs({"ignore": "raw.request"}), "txns", value).features == {"raw.size": 2}


def test_features_can_be_one_field_of_an_envelope():
    own = codecs({"features": "after", "id": "after.id", "time": "ts_ms"})
    event = read(own, "txns", {"op": "c", "ts_ms": MS, "after": {"id": "t", "sum": 2}})
    assert (event.id, event.features, event.time_ms) == ("t", {"sum": 2}, MS)


@pytest.mark.parametrize(
    ("place", "key", "headers"),
    [
        ("key", b"t-17", None),
        ("key", b'"t-17"', None),
        ("key:a.b", b'{"a": {"b": "t-17"}}', None),
        ("header:txn", None, [("txn", b"older"), ("txn", b"t-17")]),
    ],
)
def test_a_constant_label_needs_no_readable_value(place, key, headers):
    own = codecs({"stream": "constant:cards"}, {"id": place, "label": "constant:fraud"})
    label = read(own, "backs", b"\xff", key, headers)
    assert label == Label("cards", "t-17", "fraud", 7, label.source)


@pytest.mark.parametrize(
    ("events", "value", "key", "reason"),
    [
        ({"id": "txn"}, {"id": 1}, None, "the field 'txn' (events.id) is missing"),
        ({}, {"id": 1.5}, None, "the field 'id' (events.id) must be text"),
        ({"id": "key"}, {}, None, "the key (events.id) is missing"),
        ({"id": "key"}, {}, b"\xff", "the key is not UTF-8"),
        ({"id": "key"}, {}, (17).to_bytes(8), "the key is a binary number of 8 bytes"),
        ({"id": "key"}, {}, (0x01414243).to_bytes(4), "the key is a binary number of 4 bytes"),
        ({"id": "key:n"}, {}, (17).to_bytes(4), "the key is a binary number"),
        ({}, b'[{"id": 1}]', None, "but an array"),
        ({"id": "key:n"}, {}, b"t-1", "in the key, the value is not valid JSON"),
        ({"stream": "header:t"}, {"id": 1}, None, "the header 't' (events.stream) is missing"),
        ({"stream": "s"}, {"id": 1, "s": True}, None, "(events.stream) must be printable"),
        ({"time": "at"}, {"id": 1, "at": "01/02/27"}, None, "(events.time) must be ISO 8601"),
        ({"features": "f"}, {"id": 1, "f": 2}, None, "(events.features) must be an object"),
        ({}, b"\0\0\0\0\1\2", None, "set registry.url"),
        ({}, b'{"id": 1, "a": ' + b"[" * 500 + b"]" * 500 + b"}", None, "nested too deeply"),
        ({}, b'{"id": 1, "a": [' + b"1e9," * 60_000 + b"1]}", None, "as JSON, the value is too"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_record_that_does_not_fit_is_refused_in_the_users_terms(events, value, key, reason):
    assert reason in read(codecs(events), "txns", value, key)


@given(st.dictionaries(st.sampled_from("abc"), JSON_VALUES), st.none() | st.binary(max_size=6))
def test_any_record_gives_an_event_or_a_dead_letter(value, key):
    for events in ({"id": "a.b", "time": "c"}, {"id": "key", "stream": "a.0", "features": "b"}):
        assert isinstance(read(codecs(events), "txns", value, key), Event | str)


@pytest.mark.parametrize("value", [0, False, 1.5, 2**63, "a"])
def test_a_label_keeps_its_json_type(value):
    found = read(codecs(), "backs", {"id": 0, "label": value})
    assert (found.id, found.label, type(found.label)) == (0, value, type(value))


def test_a_tombstone_is_not_a_chargeback():
    own = codecs(labels={"id": "key", "label": "constant:fraud"})
    assert own.translate("backs", [Source("backs", 0, 0, 1, b"t-1", None)]) == []


def test_a_routed_record_is_read_as_it_was_meant_after_the_mapping_has_gone():
    before, after = codecs({"id": "n", "time": "at"}), Codecs(checked_settings({}))
    event = read(before, "txns", {"n": 1, "at": MS, "x": 2}, then=after)
    assert (event.id, event.features) == (1, {"x": 2})
    assert read(before, "backs", {"id": 1, "label": "a"}, then=after).label == "a"


def test_our_own_topics_keep_our_format_under_a_mapping():
    own = codecs({"id": "n", "stream": "constant:cards", "categories": "zip"})
    event = read(own, "icsl.features", {"id": 1, "features": {"zip": 4011}})
    assert (event.stream, event.features) == ("default", {"zip": "#4011"})
    command = {"stream": "s", "request": "r", "action": "show"}
    assert read(own, "icsl.commands", command).action == "show"
    forged = [("icsl-origin", b"icsl.commands")]
    assert "do not name" in read(own, "icsl.resent", command, headers=forged)


def test_reasons_are_asked_for_by_a_field_of_our_format_or_by_a_header():
    own, body = codecs(), {"id": 1, "features": {}}
    assert read(own, "icsl.features", body | {"explain": True}).explain is True
    assert read(own, "txns", body | {"explain": True}).explain is False
    for topic in ("txns", "icsl.features"):
        for value, expected in ((b"true", True), (b"1", True), (b"false", False), (None, False)):
            assert read(own, topic, body, headers=[("icsl-explain", value)]).explain is expected


@given(st.integers(3 * 10**11, 4 * 10**12), st.integers(-12, 12))
def test_a_time_is_the_same_in_every_form(ms, hours):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)
    local = moment.astimezone(timezone(timedelta(hours=hours))).isoformat()
    forms = ms / 1000, ms, str(ms), 1000 * ms, 10**6 * ms, local, f"{local}[A/B]", str(moment)[:-6]
    assert {as_time_ms(form) for form in forms} == {ms}


@pytest.mark.parametrize(
    "time", [20270115, 20270115.0, "20270115", 202701150000, "20270115000000", 20270115000000000]
)
def test_a_dates_digits_are_that_date(time):
    midnight = datetime(2027, 1, 15, tzinfo=UTC).timestamp()
    assert read(codecs({"time": "at"}), "txns", {"id": 1, "at": time}).time_ms == 1000 * midnight


@pytest.mark.parametrize(
    "time", [0, 7, -1, 20833, "20833", 46402.5, 270115, 202701, 2027015, 15012027, 20270230120000]
)
def test_a_number_that_is_no_clear_time_is_refused(time):
    reason = read(codecs({"time": "at"}), "txns", {"id": 1, "at": time})
    assert "(events.time) must be" in reason
    assert "days or a counter" in reason


def test_a_byte_order_mark_is_no_part_of_a_value_or_a_key():
    mark, own = "\ufeff".encode(), codecs({"id": "key"})
    event = read(own, "txns", mark + b'{"a": 1}', mark + b"t-1")
    assert (event.id, event.features) == ("t-1", {"a": 1})
    value = mark + b'{"stream": "s", "id": 1, "features": {}}'
    assert read(own, "icsl.features", value).stream == stream_of(value) == "s"


def test_a_category_is_the_same_in_any_spelling_from_kafka_or_a_file(tmp_path):
    events = {"topic": "txns", "time": "at", "categories": ["zip"], "ignore": ["card", "*_hash"]}
    settings = checked_settings({"events": events})
    rest = {"id": 1, "at": MS, "card": {"number": 41}, "ip_hash": "x", "cards": 2}
    rows = [rest | {"zip": code, "label": "a"} for code in (4011, 4011.0, "4011", " 4011.0")]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "a.csv").write_text("id,at,card.number,cards,zip,label\n1,5,41,2,4011,a\n")
    found = [read(Codecs(settings), "txns", row).features for row in rows]
    for name in ("a.jsonl", "a.csv"):
        found += [sample.features for sample in SampleFile(tmp_path / name, settings=settings)]
    assert found == [{"cards": 2, "zip": "#4011"}] * 9


def test_of_too_many_headers_the_largest_go():
    kept = bounded(
        [("blob", bytes(1 << 20)), *((f"long-{n:05}", b"") for n in range(9999)), ("b3", b"1")]
    )
    assert size_of_headers(kept) <= MAX_HEADER_BYTES
    assert ("b3", b"1") in kept


def test_variables_change_a_table_key_by_key(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('[events]\ntopic = "a"\nid = "n"\n[labels]\ntopic = "b"')
    variables = {"EVENTS_TOPIC": "x, y", "EVENTS_IGNORE": "p,q", "LABELS_LABEL": "constant:1"}
    for name, value in (variables | {"REGISTRY_URL": "http://127.0.0.1:1"}).items():
        monkeypatch.setenv(f"ICSL_{name}", value)
    settings = load_settings(tmp_path / "a.toml")
    events, labels = settings.events, settings.labels
    assert (events.topic, events.id, events.ignore) == (("x", "y"), "n", ("p", "q"))
    assert (labels.topic, labels.label, len(settings.registry.url)) == (("b",), "constant:1", 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"events": {"topic": "a"}, "labels": {"topic": "a"}}, "cannot share a topic"),
        ({"events": {"topic": "a"}, "predictions": {"topic": "a"}}, "cannot share a topic"),
        ({"events": {"topic": "icsl.features"}}, "icsl's own topic"),
        ({"predictions": {"topic": "icsl.labels"}}, "icsl's own topic"),
        ({"events": {"id": "txn"}}, "events: id describes a topic of yours"),
        ({"events": {"topic": "a", "id": "constant:1"}}, "events.id: only a stream or a label"),
        ({"events": {"topic": "a", "id": "headers:x"}}, "events.id: expected FIELD, key"),
        ({"events": {"topic": "a b"}}, "events.topic"),
        ({"events": {"topik": "a"}}, "events.topik: no such setting"),
        ({"predictions": {"format": "avro"}}, "needs registry.url"),
        ({"registry": {"url": "http://me:hunter2@127.0.0.1"}}, "as username and password"),
        ({"registry": {"url": "http://127.0.0.1", "password": "hunter2"}}, "needs username"),
        ({"registry": {"url": "http://127.0.0.1", "ca_file": "a.pem"}}, "starts with https"),
        (
            {
                "events": {"topic": "a", "stream": "constant:x"},
                "labels": {"topic": "b", "stream": "constant:y"},
            },
            "no label finds its event",
        ),
    ],
)
def test_a_bad_mapping_is_named(values, message):
    with pytest.raises(IcslError, match=message) as raised:
        Topics(checked_settings(values))
    assert "hunter2" not in str(raised.value)
