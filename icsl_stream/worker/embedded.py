"""Runs a broker and a worker inside this process, for the demo.

The broker is librdkafka's mock cluster. The worker is a real one, with RocksDB in a temporary
folder.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Producer

from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import CLIENT_LOG, CONNECT_TIMEOUT_S, Cluster, Partition
from icsl_stream.kafka.topics import Topics
from icsl_stream.servers import running_in_thread
from icsl_stream.settings import Settings
from icsl_stream.worker.worker import Worker


class _MockCluster(Cluster):
    """A `Cluster` that does without the admin requests which the mock does not support."""

    def topic_ids(self, *topics: str) -> dict[str, str]:
        return {topic: topic for topic in topics}

    def present_partitions(self, *topics: str) -> list[Partition]:
        return self.partitions(*topics)

    def trim(self, partition: Partition, offset: int) -> None:
        """Do nothing, since the mock keeps only a partition's last 5 MB anyway."""


@contextmanager
def embedded_deployment(settings: Settings) -> Iterator[tuple[Cluster, Callable[[], bool]]]:
    """Give the cluster, and a function that tells if the worker is ready or raises its error."""
    settings = settings.without_security().without_users_topics()
    mock = Producer({"test.mock.num.brokers": 1, "logger": CLIENT_LOG})
    for topic in Topics(settings).declared:
        metadata = mock.list_topics(topic, CONNECT_TIMEOUT_S)  # asking creates the topic
    brokers = ",".join(f"{broker.host}:{broker.port}" for broker in metadata.brokers.values())

    async def serve(stop: asyncio.Event, on_started: Callable[[Worker], None]) -> None:
        worker = Worker(cluster)
        on_started(worker)
        await worker.run(stop)

    def is_ready() -> bool:
        if running.done():
            raise running.exception() or IcslError("the worker stopped")
        return worker.is_ready

    with TemporaryDirectory(prefix="icsl-demo-") as data_dir:
        cluster = _MockCluster(
            settings.model_copy(update={"brokers": brokers, "data_dir": Path(data_dir)})
        )
        with running_in_thread(serve) as (worker, running):
            yield cluster, is_ready
