"""Batches that are small on the broker, and very large once they are decompressed."""

import json

import pytest
from confluent_kafka import Producer

from harness.driver import event
from harness.processes import icsl

MB = 1 << 20


def send_as_one_batch(deployment, values, codec="zstd"):
    limits = {"message.max.bytes": 10**9, "batch.size": 10**9, "linger.ms": 60_000}
    producer = Producer(deployment.client | limits | {"compression.type": codec})
    topic = deployment.topic("features")
    errors = []
    producer.list_topics(topic, 30)
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(120) == 0
    assert not any(errors)


def small(id):
    return json.dumps(event(id, {"a": 1}))


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_the_events_in_a_batch_of_120_mb_are_predicted(deployment, codec):
    deployment.create(partitions=1)
    deployment.send([("features", small(0))])
    send_as_one_batch(deployment, [small(1), *[b"x" * (40 * MB)] * 3, small(2)], codec)
    deployment.send([("features", small(3))])
    deployment.worker()
    deployment.settle()
    assert sorted(id for _, id in deployment.predictions()) == [0, 1, 2, 3]
    reasons = [dict(letter.headers())["reason"] for letter in deployment.read("dead-letters")]
    assert [b"too large" in reason for reason in reasons] == [True] * 3
    assert deployment.losses() == set()


def test_a_batch_that_cannot_be_read_is_named_and_nothing_around_it_is_lost(deployment):
    worker = deployment.create(partitions=1).worker()
    deployment.send([("features", small(0))])
    send_as_one_batch(deployment, [b"x" * (50 * MB)] * 11)
    deployment.send([("features", small(1))])
    deployment.settle()
    assert sorted(id for _, id in deployment.predictions()) == [0, 1]
    assert deployment.losses() == {("features", 1, 11)}
    assert "Starting over" not in worker.log

    tail = icsl("tail", "features", "--from-beginning", "--no-follow", env=deployment.env)
    assert [json.loads(line)["id"] for line in tail.stdout.splitlines()] == [0, 1]
    assert "Offsets 1 to 11" in tail.stderr
