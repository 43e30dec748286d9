"""The load generator."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, repeat

import orjson
from confluent_kafka import Producer

from benchmarks.service.rows import Row

DAY_MS = 86_400_000


class Sender:
    """Sends each event and then its label, keyed by stream, and counts them."""

    def __init__(self, brokers: str, prefix: str) -> None:
        self.events = 0
        self.labels: Counter[str] = Counter()
        self._features_topic, self._labels_topic = f"{prefix}.features", f"{prefix}.labels"
        client = {"bootstrap.servers": brokers, "socket.nagle.disable": True}
        self._bulk = Producer(client | {"linger.ms": 20, "enable.idempotence": True})
        # With no bound on requests in flight, one for each record can swamp a small broker.
        self._prompt = Producer(client | {"linger.ms": 1, "max.in.flight": 5})
        # A millisecond for each record, so that a merge by time restores the order of the rows.
        self._past_ms = count(int(1000 * time.time()) - DAY_MS)

    def backlog(self, rows: Iterable[Row]) -> None:
        self._send(self._bulk, rows, self._past_ms)

    def burst(self, rows: Iterable[Row]) -> None:
        """As fast as they go, stamped with the present."""
        self._send(self._bulk, rows, repeat(0))

    def paced(self, rows: Iterable[Row], per_second: float) -> dict[str, float]:
        """Returns the monotonic time of each event's produce call, by id."""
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
        """Only the labels, for events that were sent without."""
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
