"""Writes to Kafka, and returns only when the broker has everything."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from confluent_kafka import KafkaError, Producer
from confluent_kafka import Message as Delivery
from msgspec import Struct

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import client_config
from icsl_stream.settings import Settings

ANY_PARTITION = -1

Report = Callable[[KafkaError | None, Delivery], None]


class Message(Struct, array_like=True, gc=False):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None
    partition: int = ANY_PARTITION
    time_ms: int = 0  # 0 means now


Tap = Callable[[Message], None]


class Publisher:
    """Faust's producer only logs a refused write, so all writing goes through librdkafka.

    After one failure, every call fails.
    """

    def __init__(
        self,
        settings: Settings,
        timeout_s: int = 300,
        gives_up: Callable[[], bool] = lambda: False,
        taps: Mapping[str, Tap] | None = None,
    ) -> None:
        """`gives_up` is asked while it waits. A topic's tap sees each message for it."""
        self._gives_up, self._taps = gives_up, taps or {}
        self._failures: list[str] = []
        self._config = client_config(settings) | {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # as Java's clients hash keys
            "compression.type": "lz4",
            "linger.ms": 100,  # each call flushes, so this adds no latency
            "message.max.bytes": 8 << 20,
            "message.timeout.ms": 1000 * timeout_s,
        }

    def send(self, messages: Iterable[Message]) -> int:
        """Returns how many there were."""
        return self._send(self._quiet, messages, self._on_delivery)

    def append(self, messages: Iterable[Message]) -> dict[int, list[int]]:
        """Returns the offsets that they got, by partition."""
        offsets = defaultdict(list)

        def note_offset(error: KafkaError | None, delivery: Any) -> None:
            self._on_delivery(error, delivery)
            offsets[delivery.partition()].append(delivery.offset())

        self._send(self._reporting, messages, note_offset)
        return offsets

    @cached_property
    def _quiet(self) -> Producer:
        """A report costs as much as the message."""
        return Producer(self._config | {"delivery.report.only.error": True})

    @cached_property
    def _reporting(self) -> Producer:
        return Producer(self._config)

    def _send(self, producer: Producer, messages: Iterable[Message], report: Report) -> int:
        count, taps = 0, self._taps
        for count, m in enumerate(messages, start=1):
            producer.produce(
                m.topic, m.value, m.key, m.partition, report, None, m.time_ms, m.headers
            )
            if m.topic in taps:
                taps[m.topic](m)
            if count % 50_000 == 0:  # librdkafka queues 100,000
                self._flush(producer)
        self._flush(producer)
        return count

    def _on_delivery(self, error: KafkaError | None, delivery: Delivery) -> None:
        if error:
            self._failures.append(f"cannot write to {delivery.topic()}: {error.str()}")

    def _flush(self, producer: Producer) -> None:
        while producer.flush(0.2):
            if self._gives_up():
                raise RetriableError("stopped before the broker acknowledged a write")
        if self._failures:
            raise RetriableError(self._failures[0])
