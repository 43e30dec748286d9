"""Writes messages to Kafka, and returns only when the broker has acknowledged them all."""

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

ANY_PARTITION = -1  # the key's hash chooses it
FLUSH_EVERY = 50_000  # messages, since librdkafka's queue holds 100,000

DeliveryCallback = Callable[[KafkaError | None, Delivery], None]


class Message(Struct, array_like=True, gc=False):
    """A Kafka record to be written. The state table stores some, so the fields keep their order."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None
    partition: int = ANY_PARTITION
    time_ms: int = 0  # 0 means now


SendHook = Callable[[Message], None]


class Publisher:
    """A blocking producer, which raises a `RetriableError` if any write fails.

    After one failure, every later call fails too. All writing goes through librdkafka, since
    Faust's producer only logs a refused write.
    """

    def __init__(
        self,
        settings: Settings,
        timeout_s: int = 300,
        should_stop: Callable[[], bool] = lambda: False,
        hooks: Mapping[str, SendHook] | None = None,
    ) -> None:
        """`should_stop` is called while a write waits for the broker, and can end the wait.

        `hooks` has a function by topic, which is called with each message for that topic.
        """
        self._should_stop = should_stop
        self._hooks = hooks or {}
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
        """Write the messages, and return how many there were."""
        return self._send(self._errors_only_producer, messages, self._on_delivery)

    def append(self, messages: Iterable[Message]) -> dict[int, list[int]]:
        """Write the messages to one topic, and return the offsets that they got, by partition."""
        offsets = defaultdict(list)

        def note_offset(error: KafkaError | None, delivery: Any) -> None:
            self._on_delivery(error, delivery)
            offsets[delivery.partition()].append(delivery.offset())

        self._send(self._reporting_producer, messages, note_offset)
        return offsets

    @cached_property
    def _errors_only_producer(self) -> Producer:
        """A producer that reports only failures, since a report costs as much as its message."""
        return Producer(self._config | {"delivery.report.only.error": True})

    @cached_property
    def _reporting_producer(self) -> Producer:
        return Producer(self._config)

    def _send(
        self, producer: Producer, messages: Iterable[Message], on_delivery: DeliveryCallback
    ) -> int:
        count = 0
        hooks = self._hooks
        for count, m in enumerate(messages, start=1):
            producer.produce(
                m.topic, m.value, m.key, m.partition, on_delivery, None, m.time_ms, m.headers
            )
            if m.topic in hooks:
                hooks[m.topic](m)
            if count % FLUSH_EVERY == 0:
                self._flush(producer)
        self._flush(producer)
        return count

    def _on_delivery(self, error: KafkaError | None, delivery: Delivery) -> None:
        if error:
            self._failures.append(f"cannot write to {delivery.topic()}: {error.str()}")

    def _flush(self, producer: Producer) -> None:
        while producer.flush(0.2):
            if self._should_stop():
                raise RetriableError("stopped before the broker acknowledged a write")
        if self._failures:
            raise RetriableError(self._failures[0])
