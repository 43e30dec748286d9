"""The load generator: deals a file's rows out to streams, and sends them to Kafka.

The rows are repeated under new ids as often as needed.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice, repeat, zip_longest
from typing import NamedTuple
from zlib import crc32

import orjson
from confluent_kafka import Producer

from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.reader import Features
from icsl_stream.worker.routing.router import partition_of

DAY_MS = 86_400_000


class Row(NamedTuple):
    """An event of a stream, with the label that is sent after it, if any."""

    stream: str
    id: str
    features: Features
    label: str | None


def stream_rows(
    samples: Sequence[Sample], stream: str, numbers: Iterable[int], first_sample: int = 0
) -> Iterator[Row]:
    for number in numbers:
        sample = samples[(first_sample + number) % len(samples)]
        yield Row(stream, f"{stream}-{number}", sample.features, sample.label)


def interleaved(samples: Sequence[Sample], numbers: Mapping[str, Iterable[int]]) -> Iterator[Row]:
    """The streams' rows in turns. Each stream starts at its own place in the file."""
    streams = (stream_rows(samples, s, own, crc32(s.encode())) for s, own in numbers.items())
    return filter(None, chain.from_iterable(zip_longest(*streams)))


def unlabelled(rows: Iterable[Row]) -> Iterator[Row]:
    return (Row(stream, event_id, features, None) for stream, event_id, features, _ in rows)


def names(prefix: str, streams: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(streams)]


def names_on_each_partition(prefix: str, partitions: int, each: int = 1) -> list[str]:
    """Stream names of which `each` fall on every partition of the ordered topic."""

    def on(partition: int) -> Iterator[str]:
        candidates = (f"{prefix}{number}" for number in count())
        return (name for name in candidates if partition_of(name, partitions) == partition)

    return [name for partition in range(partitions) for name in islice(on(partition), each)]


class Sender:
    """Sends each event and then its label, keyed by stream, and counts them."""

    def __init__(self, brokers: str, prefix: str) -> None:
        self.events = 0
        self.labels: Counter[str] = Counter()
        self._features_topic = f"{prefix}.features"
        self._labels_topic = f"{prefix}.labels"
        client = {"bootstrap.servers": brokers, "socket.nagle.disable": True}
        self._bulk = Producer(client | {"linger.ms": 20, "enable.idempotence": True})
        # With no bound on requests in flight, one for each record can swamp a small broker.
        self._prompt = Producer(client | {"linger.ms": 1, "max.in.flight": 5})
        # A millisecond for each record, so that a merge by time restores the order of the rows.
        self._past_ms = count(int(1000 * time.time()) - DAY_MS)

    def backlog(self, rows: Iterable[Row]) -> None:
        """Send the rows as fast as they go, with timestamps of a day ago."""
        self._send(self._bulk, rows, self._past_ms)

    def burst(self, rows: Iterable[Row]) -> None:
        """Send the rows as fast as they go, with timestamps of now."""
        self._send(self._bulk, rows, repeat(0))

    def paced(self, rows: Iterable[Row], per_second: float) -> dict[str, float]:
        """Send at a steady rate. Return the monotonic time of each event's produce call, by id."""
        sent: dict[str, float] = {}

        def when_due() -> Iterator[Row]:
            started = time.monotonic()
            for number, row in enumerate(rows):
                if (early_s := started + number / per_second - time.monotonic()) > 0:
                    time.sleep(early_s)
                sent[row.id] = time.monotonic()
                yield row

        self._send(self._prompt, when_due(), repeat(0))
        return sent

    def label(self, rows: Iterable[Row]) -> None:
        """Send only the labels, for events that were sent without."""
        for row in rows:
            self._send_label(self._bulk, row, 0)
        self._flush(self._bulk)

    def _send(self, producer: Producer, rows: Iterable[Row], stamps_ms: Iterator[int]) -> None:
        for row in rows:
            event = {"stream": row.stream, "id": row.id, "features": row.features}
            self._produce(producer, self._features_topic, event, next(stamps_ms))
            self.events += 1
            if row.label is not None:
                self._send_label(producer, row, next(stamps_ms))
        self._flush(producer)

    def _send_label(self, producer: Producer, row: Row, stamp_ms: int) -> None:
        label = {"stream": row.stream, "id": row.id, "label": row.label}
        self._produce(producer, self._labels_topic, label, stamp_ms)
        self.labels[row.stream] += 1

    @staticmethod
    def _produce(producer: Producer, topic: str, body: dict, stamp_ms: int) -> None:
        """A stamp of 0 means now."""
        while True:
            try:
                return producer.produce(
                    topic, orjson.dumps(body), body["stream"], timestamp=stamp_ms
                )
            except BufferError:
                producer.poll(0.01)

    @staticmethod
    def _flush(producer: Producer) -> None:
        unsent = producer.flush(60)
        assert not unsent, f"the broker has not taken {unsent} records"
