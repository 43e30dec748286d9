"""Notes when each message of a topic arrives."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from typing import NamedTuple

import orjson
from confluent_kafka import Consumer, KafkaException, TopicPartition

from icsl_stream.kafka.cluster import Cluster


class Arrival(NamedTuple):
    time_s: float  # monotonic
    value: bytes


@contextmanager
def listening(cluster: Cluster, topic: str) -> Iterator[dict[str, Arrival]]:
    """The first arrival of each id from now on, which a thread fills in."""
    arrivals: dict[str, Arrival] = {}
    done = Event()
    consumer = Consumer(
        {
            "bootstrap.servers": cluster.settings.brokers,
            "group.id": f"{cluster.settings.prefix}.listeners",
            "enable.auto.commit": False,
            "socket.nagle.disable": True,
            "fetch.queue.backoff.ms": 1,
        }
    )
    ends = cluster.end_offsets(cluster.partitions(topic))
    consumer.assign([TopicPartition(*partition, end) for partition, end in ends.items()])

    def listen() -> None:
        while not done.is_set():
            # `consume` would hold messages back until its batch is full.
            if (message := consumer.poll(0.1)) is not None:
                if message.error():
                    raise KafkaException(message.error())
                arrival = Arrival(time.monotonic(), message.value())
                arrivals.setdefault(orjson.loads(arrival.value)["id"], arrival)

    with closing(consumer), ThreadPoolExecutor(1) as thread:
        listened = thread.submit(listen)
        try:
            yield arrivals
        finally:
            done.set()
            listened.result()
