"""The situations in which stock Faust loses or double-counts events."""

import signal
import socket

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.support.broker import apache_kafka
from tests.support.deployment import Deployment
from tests.support.driver import event, label, prequential, threshold_task
from tests.support.processes import free_port, wait_for

STREAMS = [f"s{number}" for number in range(8)]


def part(first, count=150):
    rows, labels = threshold_task(count, seed=first)
    return [r for stream in STREAMS for r in prequential(rows, labels, first, stream=stream)]


def assert_nothing_lost_or_doubled(deployment, count):
    scores = deployment.settle()
    assert set(deployment.predictions()) == {(s, id) for s in STREAMS for id in range(count)}
    for stream in STREAMS:
        own = [scores[stream][name] for name in ("events", "labels_seen", "pending", "duplicates")]
        assert own == [count, count, 0, 0]


def test_a_worker_killed_with_its_disk_is_replaced_from_the_changelog(deployment):
    worker = deployment.create().worker()
    deployment.send([event("waiting", {"a": 3}, stream="late"), *part(0), *part(150)])
    wait_for(lambda: deployment.read("predictions"))
    worker.kill()
    deployment.worker(disk="new")
    deployment.send([label("waiting", "up", stream="late")])
    scores = deployment.settle()
    assert [scores[stream]["labels_seen"] for stream in [*STREAMS, "late"]] == [300] * 8 + [1]
    assert len(deployment.predictions()) == 2401


def test_workers_join_and_leave_while_records_flow(deployment):
    first = deployment.create().worker(disk="first")
    deployment.send(part(0))
    second = deployment.worker(disk="second")
    first.await_log("Worker ready", times=2)
    last_lines = [worker.log.strip().rpartition("Worker ready")[2] for worker in (first, second)]
    assert sum("and routing" in line for line in last_lines) == 1
    deployment.send(part(150))
    first.stop()
    deployment.send(part(300))
    deployment.worker(disk="first")  # which is stale by now
    deployment.send(part(450))
    assert_nothing_lost_or_doubled(deployment, 600)


def test_a_frozen_worker_does_no_harm_when_it_wakes(deployment):
    frozen = deployment.create().worker(disk="frozen")
    deployment.send(part(0) + part(150))
    wait_for(lambda: deployment.read("predictions"))
    frozen.send_signal(signal.SIGSTOP)
    other = deployment.worker(disk="other")
    deployment.send(part(300))
    deployment.settle()
    frozen.send_signal(signal.SIGCONT)
    frozen.await_log("Worker ready", times=2)
    deployment.send(part(450))
    assert_nothing_lost_or_doubled(deployment, 600)
    assert frozen.poll() is other.poll() is None


@pytest.mark.usefixtures("brokers")  # which skips where Kafka cannot run
def test_a_worker_carries_on_after_the_broker_is_killed(processes, tmp_path):
    port = free_port()
    with apache_kafka(tmp_path, port) as address:
        deployment = Deployment(address, processes, tmp_path).create()
        worker = deployment.worker()
        deployment.send(part(0))
        wait_for(lambda: deployment.read("predictions"))
    with apache_kafka(tmp_path, port):
        deployment.send(part(150))
        assert_nothing_lost_or_doubled(deployment, 300)
        worker.stop()
    assert len(worker.log.splitlines()) < 100


@pytest.mark.parametrize("topic", ["predictions", "state-changelog", "ordered"])
def test_a_refused_write_is_tried_again_and_loses_nothing(deployment, topic):
    worker = deployment.create().worker()
    deployment.configure(topic, "max.message.bytes", 100)
    deployment.send(part(0))
    worker.await_log(f"Starting over: cannot write to {deployment.topic(topic)}")
    deployment.configure(topic, "max.message.bytes", 8 << 20)
    assert_nothing_lost_or_doubled(deployment, 150)


def test_a_stream_of_many_megabytes_is_recovered_from_a_trimmed_changelog(deployment):
    rows, labels = threshold_task(1500)
    wide = [row | {f"w{n}": row["b"] * n for n in range(600)} for row in rows]
    worker = deployment.create(partitions=1).worker()
    deployment.send(prequential(wide, labels))
    deployment.settle()
    changelog = TopicPartition(deployment.topic("state-changelog"), 0)
    ask = deployment.admin.list_offsets
    wait_for(lambda: ask({changelog: OffsetSpec.earliest()})[changelog].result().offset > 0)
    worker.stop()
    deployment.worker(disk="new")
    deployment.send([event("next", wide[0])])
    deployment.settle()
    prediction = deployment.predictions()["default", "next"]
    assert (prediction["labels_seen"], prediction["label"]) == (1500, labels[0])


def test_a_worker_stops_while_its_model_worker_hangs_and_loses_nothing(deployment):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        worker = deployment.create().worker("--model", "tabpfn", "--model-url", url)
        deployment.send(part(0))
        with silent.accept()[0]:
            worker.stop()
    deployment.worker()
    assert_nothing_lost_or_doubled(deployment, 150)
