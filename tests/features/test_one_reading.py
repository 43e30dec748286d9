"""The same records are the same features, by whichever way they come."""

import json
from io import BytesIO
from random import Random
from types import SimpleNamespace

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.json import encode

from harness.registry import avro, record
from icsl_stream import StreamClassifier
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.export_file import write_export
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.import_file import ImportFile
from icsl_stream.evaluation.samples import schedule
from icsl_stream.features.python_values import read_features
from icsl_stream.kafka import replay
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.codecs import Codecs
from icsl_stream.messages.commands import Command, PastRow
from icsl_stream.settings import checked_settings
from icsl_stream.testing import Driver
from tests.evaluation.test_formats import WRITERS, saved
from tests.messages.test_mapping import read

TEXT = st.sampled_from(
    [
        *("Faro", " FARO", "NA", "n/a", "?", "true", "#DIV/0!", "#4011", "04011", "12E45", "1.10"),
        *("$1,200.50", "1.200,50 €", "1,200", "1.200", "12,5", "7%", "(3)", "1800000000000000001"),
    ]
) | st.text("019.,-e $N", max_size=5)
ROW = st.fixed_dictionaries(
    {
        "code_float": st.none() | st.floats(-1e20, 1e20),
        "code_int": st.none() | st.integers(-(2**63), 2**63 - 1),
        "code_text": st.none() | TEXT,
        "flag": st.none() | st.booleans(),
        "secret": TEXT,
        "text": st.none() | TEXT,
        "label": st.just("a"),
    }
).map(lambda row: dict(sorted(row.items())))
ROWS = st.lists(ROW, min_size=1, max_size=4)
AVRO_ROW = record(
    "Row",
    id="int",
    code_float=["null", "double"],
    code_int=["null", "long"],
    code_text=["null", "string"],
    flag=["null", "boolean"],
    secret="string",
    text=["null", "string"],
)
MARKS = st.sampled_from(".,")
REGISTRY = SchemaRegistryClient.new_client({"url": "mock://"})


def settings_with(**events):
    registry = {"url": "http://127.0.0.1:1"}
    return checked_settings({"events": {"topic": "txns"} | events, "registry": registry})


def features_of(row):
    return {name: value for name, value in row.items() if name != "label"}


@settings(max_examples=40)
@given(ROWS, MARKS)
def test_kafka_and_every_format_of_file_read_a_record_alike(tmp_path_factory, rows, mark):
    own = settings_with(categories="code_*", ignore="secret", decimal=mark)
    codecs, folder = Codecs(own, REGISTRY), tmp_path_factory.mktemp("rows")
    sent = list(map(features_of, rows))
    expected = [read(codecs, "icsl.features", {"id": 1, "features": x}).features for x in sent]
    for x, features in zip(sent, expected, strict=True):
        for value in (x | {"id": 1}, avro(REGISTRY, "txns", AVRO_ROW, x | {"id": 1})):
            assert read(codecs, "txns", value).features == features
    for name in WRITERS:
        file = SampleFile(saved(folder / name, rows).path, decimal=mark, settings=own)
        assert [sample.features for sample in file] == expected, name


@given(ROW)
def test_python_reads_a_record_as_kafka_does(row):
    event = read(Codecs(checked_settings({})), "icsl.features", {"id": 1, "features": row})
    assert read_features(row) == event.features


def replayed(samples, own):
    sent = []
    publisher = SimpleNamespace(send=sent.extend)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "Publisher", lambda *_: publisher)
        cluster = SimpleNamespace(settings=own, topics=Topics(own))
        list(replay.replay(cluster, schedule(samples, "s", 0), 0))
    return [message.value for message in sent if message.topic == "icsl.features"]


@settings(max_examples=40)
@given(ROWS, MARKS, MARKS, st.sampled_from(["code_*", "other"]))
def test_what_was_read_once_is_not_changed_by_a_replay_an_import_or_an_export(
    tmp_path_factory, rows, first_mark, second_mark, categories
):
    folder = tmp_path_factory.mktemp("rows")
    first = settings_with(categories="code_*")
    file = SampleFile(saved(folder / "rows.csv", rows).path, decimal=first_mark, settings=first)
    expected = [sample.features for sample in file]
    second = settings_with(categories=categories, decimal=second_mark)
    codecs, resent = Codecs(second, REGISTRY), [("icsl-origin", b"icsl.features")]

    for topic in ("icsl.features", "icsl.resent"):
        events = [read(codecs, topic, value, headers=resent) for value in replayed(file, first)]
        assert [event.features for event in events] == expected

    command = encode(Command("s", "r", "import", rows=list(ImportFile(file, None))))
    assert [row.features for row in read(codecs, "icsl.commands", command).rows] == expected

    export = BytesIO()
    write_export([PastRow(1, "a", features | {"x": 1}) for features in expected], export)
    (folder / "export.jsonl").write_bytes(export.getvalue())
    again = SampleFile(folder / "export.jsonl", settings=second)
    for found in (again, ImportFile(again, None)):
        assert [row.features for row in found] == [features | {"x": 1} for features in expected]


def test_untidy_records_get_the_same_predictions_in_a_backtest_on_kafka_and_in_python(tmp_path):
    chance, rows = Random(0), []
    for _ in range(250):
        amount = chance.uniform(0, 3000)
        spell = chance.choice([str.lower, str.upper, str.title])
        label = "n/a" if chance.random() < 0.2 else spell("fraud" if amount > 2000 else "fine")
        x = {"amount": f"${amount:,.2f}", "city": spell(chance.choice(["faro", "porto", "n/a"]))}
        rows.append({"features": x, "label": label})
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tested = []
    result = backtest(
        SampleFile(path),
        checked_settings({}),
        "s",
        on_predictions=lambda new, *_: tested.extend(new),
    )
    assert result.accuracy > 0.9

    driver, model = Driver(), StreamClassifier()
    for number, (row, expected) in enumerate(zip(rows, tested, strict=True)):
        live = driver.send_event({"id": number, "features": row["features"]})["probabilities"]
        assert live == pytest.approx(expected.probabilities, abs=1e-3)
        assert model.predict_proba_one(row["features"]) == pytest.approx(live, abs=1e-3)
        driver.send_label({"id": number, "label": row["label"]})
        if row["label"] != "n/a":
            model.learn_one(row["features"], row["label"])
    assert len(live) == 2
