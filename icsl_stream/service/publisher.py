"""Writes to Kafka, and returns only when the broker has everything."""

from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, Producer
from confluent_kafka import Message as Delivery
from msgspec import Struct

from icsl_stream.errors import SetbackError
from icsl_stream.service.cluster import client_config
from icsl_stream.settings import Settings

ANY_PARTITION = -1


class Message(Struct, array_like=True, gc=False):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None
    partition: int = ANY_PARTITION
    time_ms: int = 0  # 0 means now


class Publisher:
    """Faust's producer only logs a refused write, so all writing goes through librdkafka."""

    def __init__(self, settings: Settings, timeout_s: int = 300) -> None:
        self.is_closed = False
        self._producer = Producer(
            client_config(settings)
            | {
                "enable.idempotence": True,
                "partitioner": "murmur2_random",  # as Java's clients hash keys
                "compression.type": "lz4",
                "linger.ms": 100,  # `send` flushes, so this adds no latency
                "message.max.bytes": 8 << 20,
                "message.timeout.ms": 1000 * timeout_s,
            }
        )

    def send(self, messages: Iterable[Message]) -> list[Delivery]:
        """The deliveries are in order within one partition."""
        deliveries: list[Delivery] = []
        failures: list[str] = []

        def on_delivery(error: KafkaError | None, delivery: Delivery) -> None:
            if error:
                failures.append(f"cannot write to {delivery.topic()}: {error.str()}")
            deliveries.append(delivery)

        for count, message in enumerate(messages, start=1):
            self._producer.produce(
                message.topic,
                message.value,
                message.key,
                partition=message.partition,
                timestamp=message.time_ms,
                headers=message.headers,
                on_delivery=on_delivery,
            )
            if count % 50_000 == 0:  # librdkafka queues 100,000
                self._flush()
        self._flush()
        if failures:
            raise SetbackError(failures[0])
        return deliveries

    def close(self) -> None:
        """Make a `send` that another thread is waiting in give up."""
        self.is_closed = True

    def _flush(self) -> None:
        while self._producer.flush(0.2):
            if self.is_closed:
                raise SetbackError("stopped before the broker acknowledged a write")
