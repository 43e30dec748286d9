"""Measures latency: notes when each message of a topic arrives, and sums up the delays."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import Consumer, KafkaException, TopicPartition

from icsl_stream.kafka.cluster import Cluster

DELAY_HEADER = ["Events", "Median, ms", "p99, ms", "Worst, ms"]


class Arrival(NamedTuple):
    """A message's value, and when it was received."""

    time_s: float  # monotonic
    value: bytes


@contextmanager
def listening(cluster: Cluster, topic: str) -> Iterator[dict[str, Arrival]]:
    """Give a dictionary that a thread fills with the first arrival of each id from now on."""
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


class Delays(NamedTuple):
    """The times from sending some events to the arrival of their messages."""

    events: int
    median_ms: float
    p99_ms: float
    worst_ms: float

    @classmethod
    def of(cls, ids: Iterable[str], sent: dict[str, float], arrivals: dict[str, Arrival]):
        each_ms = [1000 * (arrivals[event_id].time_s - sent[event_id]) for event_id in ids]
        figures = np.percentile(each_ms, [50, 99, 100]) if each_ms else [np.nan] * 3
        return cls(len(each_ms), *figures)

    def cells(self) -> list[str]:
        """Those under `DELAY_HEADER`."""
        return [f"{self.events:,}", *map("{:,.1f}".format, self[1:])]
