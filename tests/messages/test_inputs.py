import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import DEFAULT_READER
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import (
    Source,
    decode_event,
    decode_label,
    decode_translated,
    stream_of,
    translate_own,
)


def source(value):
    return Source(
        "t", 0, 0, 0, None, json.dumps(value).encode() if isinstance(value, dict) else value
    )


def nested(depth):
    return b'{"id": 1, "features": ' + b'{"a":' * depth + b"1" + b"}" * (depth + 1)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"{oops", "not valid JSON"),
        (b"", "not valid JSON"),
        (b'{"id": "\xff"}', "not UTF-8"),
        ('{"id": 1, "features": {}}'.encode("utf-16"), "not UTF-8"),
        (b'{"id": "\\ud800", "features": {"a": NaN}}', "not valid JSON"),
        (None, "null"),
        (b"[1]", "not a JSON object"),
        ({"features": {}}, "'id' is missing"),
        ({"id": None, "features": {}}, "'id' must be"),
        ({"id": True, "features": {}}, "'id' must be"),
        ({"id": 1.5, "features": {}}, "'id' must be"),
        ({"id": 2**70, "features": {}}, "'id' must be"),
        ({"id": "x" * 257, "features": {}}, "'id' must be"),
        ({"id": 1}, "'features' is missing"),
        ({"id": 1, "features": [1]}, "'features' must be an object"),
        ({"id": 1, "stream": "a\0b", "features": {}}, "'stream' must be"),
        ({"id": 1, "features": {"a": "x" * 900_000}}, "too large"),
        ({"id": 1, "features": {"a" * 300: 1}}, "feature name"),
        ({"id": 1, "features": {"a.b": 1, "a": {"b": 2}}}, "same name"),
        (nested(17), "nested"),
        (nested(30_000), "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_event_is_refused_with_its_cause(value, cause):
    with pytest.raises(BadRecordError, match=cause):
        decode_event(source(value))


@pytest.mark.parametrize("value", [None, "", " ", [], {}, float("nan"), "x" * 257])
def test_a_label_that_is_no_class_is_refused(value):
    with pytest.raises(BadRecordError, match="'label' must be"):
        decode_label(source({"id": 1, "label": value}))


@pytest.mark.parametrize(
    ("value", "features"),
    [
        ("12.5", {"x": 12.5}),
        (True, {"x": 1.0}),
        (1_767_225_600_123, {"x": 1_767_225_600_123.0}),
        ("4011AB", {"x": "4011AB"}),
        ({"y": {"z": 2}}, {"x.y.z": 2.0}),
        *((gap, {}) for gap in ("n/a", "", None, float("nan"), float("-inf"), 1e308, 10**400)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_feature_values(value, features):
    assert decode_event(source({"id": 1, "features": {"x": value}})).features == features


def test_a_nan_does_not_change_how_the_rest_is_read():
    found = decode_event(source({"id": 2**63 + 1, "features": {"a": float("nan"), "b": 2}}))
    assert (found.stream, found.id, found.features) == ("default", 2**63 + 1, {"b": 2.0})


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None))
)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8)
bodies = st.fixed_dictionaries(
    {}, optional={"stream": scalars, "id": scalars, "features": values, "label": values}
)


@given(bodies | st.binary())
def test_any_value_is_either_refused_or_storable_and_routed_to_its_stream(value):
    for decode in (decode_event, decode_label):
        with suppress(BadRecordError):
            record = decode(source(value))
            assert pack(record)
            assert stream_of(record.source.value) == record.stream


@given(
    st.lists(
        st.tuples(
            st.sampled_from(['"stream"', '"str\\u0065am"', '"Stream"', '"other"']),
            st.sampled_from(['"a"', '"\\u00e9"', '" b"', "null", "1", "NaN", '{"stream": "c"}']),
        )
    )
)
def test_the_router_and_the_engine_agree_on_a_records_stream(fields):
    value = "{" + "".join(f"{k}: {v}, " for k, v in fields) + '"id": 1, "features": {}}'
    with suppress(BadRecordError):
        assert decode_event(source(value.encode())).stream == stream_of(value.encode())


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({}, (1_800_000_000_000, True)),
        ({"event_time": None}, (1_800_000_000_000, False)),
        ({"event_time": "2020-01-01"}, (1_577_836_800_000, True)),
        ({"event_time": "2999-01-01"}, (1_800_000_000_000, True)),
    ],
)
def test_an_event_can_name_its_time_also_when_it_is_sent_again(field, expected):
    body = {"id": 1, "features": {}} | field
    record = Source("t", 0, 0, 1_800_000_000_000, None, json.dumps(body).encode())
    again = decode_translated(record, translate_own(body, is_label=False), DEFAULT_READER)
    assert {(each.time_ms, each.has_time) for each in (decode_event(record), again)} == {expected}


def test_a_time_that_cannot_be_read_is_refused():
    record = Source("t", 0, 0, 1, None, b'{"id": 1, "label": "a", "label_time": "Monday"}')
    with pytest.raises(BadRecordError, match="'label_time' must be ISO 8601"):
        decode_label(record)
