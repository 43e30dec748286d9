"""Reads topics from given offsets, without joining a group or committing anything."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from time import monotonic
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from icsl_stream.errors import SetbackError
from icsl_stream.service.cluster import REQUEST_TIMEOUT_S, Partition, client_config
from icsl_stream.settings import Settings


def consumer_at(
    settings: Settings, starts: Mapping[Partition, int], out_of_range: str = "earliest"
) -> Consumer:
    consumer = Consumer(
        client_config(settings)
        | {
            "group.id": f"{settings.prefix}.readers",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": out_of_range,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
            "fetch.max.bytes": 4 << 20,
            "queued.max.messages.kbytes": 8 << 10,
        }
    )
    consumer.incremental_assign([TopicPartition(*where, at) for where, at in starts.items()])
    return consumer


class Reader:
    def __init__(self, settings: Settings, starts: Mapping[Partition, int]) -> None:
        self._consumer = consumer_at(settings, starts)
        self._unfinished = set(starts)

    def poll(self, timeout_s: float) -> list[Message]:
        messages = []
        for message in self._consumer.consume(5000, timeout_s):
            if not (error := message.error()):
                messages.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(error)
        return messages

    def until_end(self) -> Iterator[Message]:
        """Everything, until each partition's end has been reached once."""
        heard = monotonic()
        while self._unfinished:
            if messages := self.poll(0.05):
                yield from messages
                heard = monotonic()
            elif monotonic() - heard > REQUEST_TIMEOUT_S:
                raise SetbackError("the Kafka broker stopped answering")

    def close(self) -> None:
        self._consumer.close()


def read_up_to(settings: Settings, ends: Mapping[Partition, int]) -> Iterator[Message]:
    """All that is left before `ends`, however much comes meanwhile."""
    unfinished = {where for where, end in ends.items() if end}
    with closing(Reader(settings, dict.fromkeys(unfinished, OFFSET_BEGINNING))) as reader:
        message: Any
        for message in reader.until_end():
            where = message.topic(), message.partition()
            if message.offset() < ends[where]:
                yield message
            if message.offset() >= ends[where] - 1:
                unfinished.discard(where)
            if not unfinished:
                return
