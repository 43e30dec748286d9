"""Events and labels are learned in the order of their timestamps, however they were sent."""

import json
import time
from itertools import islice

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from harness.driver import (
    assert_as_offline,
    event,
    label,
    prequential,
    real_stream,
    threshold_task,
)
from harness.processes import wait_for
from icsl_stream.evaluation.files.sample_file import SampleFile


def send_as_java_and_python(deployment, records, key_of=lambda record: record["stream"]):
    """Events and labels get different partitioners, codecs and partition counts."""
    labels = deployment.topic("labels")
    deployment.admin.create_partitions([NewPartitions(labels, 7)])[labels].result()
    # Without idempotence, retries on the brand-new partitions could reorder their records.
    in_order = deployment.client | {"enable.idempotence": True}
    python = Producer(in_order | {"compression.type": "zstd"})
    java = Producer(in_order | {"partitioner": "murmur2_random", "compression.type": "snappy"})
    for at, record in enumerate(records, int(1000 * time.time()) - len(records)):
        producer, topic = (java, "features") if "features" in record else (python, "labels")
        producer.produce(deployment.topic(topic), json.dumps(record), key_of(record), timestamp=at)
    assert python.flush(30) == java.flush(30) == 0


def in_turns(streams):
    return [record for together in zip(*streams, strict=True) for record in together]


def test_a_backlog_is_merged_in_time_order_whatever_the_keys_and_partitions(deployment):
    records = in_turns([prequential(*threshold_task(700, n), stream=f"s{n}") for n in range(6)])
    send_as_java_and_python(
        deployment.create(),
        records,
        lambda record: {"s0": None, "s1": str(record["id"])}.get(
            record["stream"], record["stream"]
        ),
    )
    deployment.worker()
    assert [score["labels_seen"] for score in deployment.settle().values()] == [700] * 6
    assert_as_offline(deployment.predictions(), records)


@pytest.mark.parametrize(("workers", "streams"), [(1, 1), (2, 8)])
def test_a_backlog_of_40_000_elec_events_is_merged_exactly(deployment, tmp_path, workers, streams):
    samples = list(islice(SampleFile(real_stream("elec")), 40_000 // streams))
    rows = [sample.features for sample in samples]
    labels = [sample.label for sample in samples]
    records = in_turns([prequential(rows, labels, stream=f"s{n}") for n in range(streams)])
    send_as_java_and_python(deployment.create(), records)
    for number in range(workers):
        deployment.start("worker", "--model", "majority", "--data-dir", tmp_path / str(number))
    wait_for(lambda: deployment.status()["workers"] == workers)
    deployment.settle()
    published = deployment.predictions()
    assert len(published) == 40_000
    assert all(prediction["labels_seen"] == id for (_, id), prediction in published.items())


def test_an_input_topic_that_is_made_anew_is_read_from_its_start(deployment):
    worker = deployment.create().worker()
    deployment.send([event(id, {"a": 1}, stream="s") for id in range(5)])
    deployment.settle()
    features = deployment.topic("features")
    deployment.admin.delete_topics([features])[features].result()
    wait_for(lambda: features not in deployment.admin.list_topics(timeout=10).topics)
    deployment.create()
    deployment.send(
        [*(event(id, {"a": 1}, stream="s") for id in range(5, 20)), label(0, "a", stream="s")]
    )
    wait_for(lambda: len(deployment.predictions()) == 20)
    assert deployment.settle()["s"]["labels_seen"] == 1
    assert worker.poll() is None
