"""Which settings are held in Kafka, which changes lose something, and what workers do of it."""

import zlib

import pytest
from pydantic import SecretStr, create_model

from harness.driver import event, label
from harness.processes import error_of, wait_for
from icsl_stream.kafka.internal.shared_settings import SharedSettings
from icsl_stream.settings import Settings, checked_settings

TOPICS = {"events": {"topic": "a,b"}, "labels": {"topic": "c"}}
LOSSES = [
    ({}, {"label_wait": "119d"}, "label_wait would fall from 120d to 119d"),
    ({"label_wait": "90s"}, {"label_wait": "500ms"}, "label_wait"),
    ({}, {"max_ids": 1000}, "max_ids"),
    ({}, {"max_features": 10}, "max_features"),
    ({}, {"short_term_rows": 100}, "from 8500 to 600"),
    ({}, {"short_term_rows": 20_000, "long_term_rows": 0}, "long_term_rows"),
    ({}, {"model": "tabpfn"}, "from 8500 to 1000"),
    ({}, {"memory": "paper"}, "from 8500 to 1000"),
    ({"memory": "retrieval"}, {}, "from 4000 to 500"),
    (TOPICS, TOPICS | {"events": {"topic": "a"}}, "events.topic would no longer have b"),
    (TOPICS, {"events": {"topic": "a,b,c"}}, "labels.topic would no longer have c"),
    ({}, {"streams": {"cards": {"max_ids": 5}}}, "for the stream cards, max_ids"),
    ({"streams": {"cards": {"label_wait": "200d"}}}, {}, "for the stream cards, label_wait"),
    (
        {"streams": {"cards": {"model": "tabpfn", "short_term_rows": 2000}}},
        {"streams": {"cards": {"model": "tabpfn"}}},
        "for the stream cards, the memory's rows",
    ),
]
HARMLESS = [
    {"label_wait": "121d"},
    {"model": "blend"},
    {"memory": "dual"},
    {"short_term_rows": 9000},
    {"thresholds": {"fraud": 0.2}},
    {"events": {"topic": "new"}},
    {"events": {"repeats": "replace"}},
    {"streams": {"cards": {"reasons": True}}},
]
NO_DIFFERENCE = [
    {"label_wait": "2880h"},
    {"streams": {"cards": {}}},
    {"data_dir": "other", "web_port": 1, "cache_mb": 5, "brokers": "other:1", "partitions": 3},
    {"model_url": "http://other:1", "model_token": "x" * 16},
]


def shared(values):
    return SharedSettings.unpack(SharedSettings.of(checked_settings(values)).pack())


@pytest.mark.parametrize(("before", "after", "words"), LOSSES)
def test_a_loss_is_named(before, after, words):
    assert words in "; ".join(shared(after).losses(shared(before)))


@pytest.mark.parametrize("after", HARMLESS, ids=str)
def test_a_harmless_change_is_a_difference_and_no_loss(after):
    assert shared(after).differences(shared({}))
    assert shared(after).losses(shared({})) == []


@pytest.mark.parametrize("after", NO_DIFFERENCE, ids=str)
def test_what_means_the_same_or_is_a_workers_own_is_no_difference(after):
    assert shared(after).differences(shared({})) == []


def test_a_setting_that_only_one_release_has_is_no_difference_while_it_has_its_default():
    earlier = shared({})
    later = shared({})
    del earlier.values["events.repeats"]
    later.values["added"] = 1
    assert shared({}).differences(earlier) == shared({}).differences(later) == []
    assert shared({"events": {"repeats": "replace"}}).differences(earlier) == [
        "events.repeats is replace here and refuse there"
    ]


def test_no_secret_is_among_them_and_a_new_setting_is():
    later = create_model("Later", __base__=Settings, added=(int, 3), key=(SecretStr, ...))
    settings = later(
        key="hunter2",
        sasl_username="hunter2",
        sasl_password="hunter2",
        model_token="hunter2" * 3,
        model_url="http://user:hunter2@host",
        registry={"url": "http://hunter2", "username": "hunter2", "password": "hunter2"},
        streams={"cards": {"model_url": "http://user:hunter2@other"}},
    )
    assert SharedSettings.of(settings).values["added"] == 3
    assert b"hunter2" not in zlib.decompress(SharedSettings.of(settings).pack())


def test_a_loss_is_refused_and_workers_that_differ_raise_an_alert(deployment):
    deployment.make_topic("txns")
    deployment.env["ICSL_EVENTS_TOPIC"] = deployment.topic("txns")
    first = deployment.create(partitions=2).worker()
    deployment.send([event(1, {"a": 1})])
    deployment.settle()

    plain = deployment.env | {"ICSL_EVENTS_TOPIC": ""}
    refusal = error_of("worker", "--label-wait", "1s", env=plain)
    assert all(word in refusal for word in ("label_wait", "txns", "--accept-changes"))
    assert first.log.count("Worker ready") == 1  # the group was not disturbed

    first.stop()
    deployment.send([("txns", b'{"id": 2, "a": 1}')])
    assert deployment.status()["lag"] == 1  # whose settings do not name that topic
    assert "label_wait" in error_of("worker", "--label-wait", "1s", env=deployment.env)
    first = deployment.worker("--label-wait", "200d")
    deployment.send([label(1, "up")])
    assert deployment.settle()["default"]["labels_seen"] == 1
    assert deployment.alerts("settings_differ") == []

    second = deployment.worker("--label-wait", "1d", "--accept-changes", disk="second")
    (alert,) = wait_for(lambda: deployment.alerts("settings_differ"))
    names = {name.rpartition("-")[2] for name in alert["figures"]["workers"]}
    assert names == {str(first.pid), str(second.pid)}
    assert all(word in alert["message"] for word in ("label_wait", "200d", "1d"))
    first.stop()
    deployment.worker("--label-wait", "1d")  # that is in force now, so it needs no flag
