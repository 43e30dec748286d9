"""Faults that need a set-up of their own. `tests/faults` has the rest."""

import asyncio
import socket

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from harness.driver import event, prequential, threshold_task
from harness.processes import free_port, wait_for
from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.settings import Settings
from icsl_stream.worker.consumer_loop import Assignment
from icsl_stream.worker.routing.router import Router
from icsl_stream.worker.worker import Worker
from tests.support.streams import assert_nothing_lost_or_doubled, part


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


def test_a_broker_that_goes_while_a_worker_starts_is_named(deployment, tmp_path):
    settings = Settings(brokers=deployment.client["bootstrap.servers"], prefix=deployment.prefix)
    deployment.create()
    cluster = Cluster(settings)
    gone = f"127.0.0.1:{free_port()}"
    cluster.settings = settings.model_copy(update={"brokers": gone, "data_dir": tmp_path})

    async def start():
        await Worker(cluster).run(asyncio.Event())

    with pytest.raises(IcslError, match=f"no Kafka broker answers at {gone}"):
        asyncio.run(start())


def test_an_admin_client_that_has_stopped_answering_is_replaced(deployment, monkeypatch):
    monkeypatch.setattr("icsl_stream.kafka.cluster.REQUEST_TIMEOUT_S", 2)
    deployment.create()
    brokers = deployment.client["bootstrap.servers"]
    cluster = Cluster(Settings(brokers=brokers, prefix=deployment.prefix))
    assignment = Assignment([], None)
    router = Router(cluster)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster.admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{silent.getsockname()[1]}"})
        running = router.thread.submit(router.run, assignment)
        try:
            wait_for(lambda: assignment.is_ready or running.done(), timeout_s=30)
        finally:
            assignment.end()
    running.result()
