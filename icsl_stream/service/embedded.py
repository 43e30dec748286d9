"""A whole deployment inside this process: librdkafka's mock cluster and a real worker."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Producer

from icsl_stream.errors import IcslError
from icsl_stream.service.cluster import CLIENT_LOG, CONNECT_TIMEOUT_S, Cluster, Partition
from icsl_stream.service.topics import Topics
from icsl_stream.service.worker import Worker
from icsl_stream.settings import Settings


class _MockCluster(Cluster):
    """Does without the requests that the mock lacks."""

    def topic_ids(self, *topics: str) -> dict[str, str]:
        return {topic: topic for topic in topics}

    def present_partitions(self, *topics: str) -> list[Partition]:
        return self.partitions(*topics)

    def trim(self, partition: Partition, offset: int) -> None:
        """It keeps only a partition's last 5 MB anyway."""


@contextmanager
def embedded_deployment(settings: Settings) -> Iterator[tuple[Cluster, Callable[[], bool]]]:
    """Gives the cluster, and a function that tells if the worker is ready or raises its error."""
    settings = settings.without_security().without_users_topics()
    mock = Producer({"test.mock.num.brokers": 1, "logger": CLIENT_LOG})
    for topic in Topics(settings).declared:
        metadata = mock.list_topics(topic, CONNECT_TIMEOUT_S)  # asking creates the topic
    brokers = ",".join(f"{broker.host}:{broker.port}" for broker in metadata.brokers.values())
    started: Future[tuple[Worker, Callable[[], object]]] = Future()

    async def run(cluster: Cluster) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        try:
            worker = Worker(cluster)
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result((worker, lambda: loop.call_soon_threadsafe(stop.set)))
        await worker.run(stop)

    def is_ready() -> bool:
        if running.done():
            raise running.exception() or IcslError("the worker stopped")
        return worker.is_ready

    with TemporaryDirectory(prefix="icsl-demo-") as data_dir, ThreadPoolExecutor(1) as thread:
        cluster = _MockCluster(
            settings.model_copy(update={"brokers": brokers, "data_dir": Path(data_dir)})
        )
        running = thread.submit(asyncio.run, run(cluster))
        worker, stop_worker = started.result()
        try:
            yield cluster, is_ready
        finally:
            if not running.done():
                stop_worker()
