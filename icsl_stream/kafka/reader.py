"""Reads topics from given offsets, without joining a group or committing anything."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from time import monotonic
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Partition
from icsl_stream.kafka.consumers import consumer_at, is_undecodable, skip_undecodable
from icsl_stream.settings import Settings

LAST_MS = 253_402_300_799_000  # the end of the year 9999, after which Python has no dates

log = logging.getLogger("icsl")


class TopicReader:
    """Reads some partitions from given offsets, for commands, recovery and the status page.

    A batch that cannot be decompressed is left out, with a warning.
    """

    def __init__(self, settings: Settings, starts: Mapping[Partition, int]) -> None:
        self._settings = settings
        self._consumer = consumer_at(settings, starts)
        self._positions = dict(starts)
        self._unfinished = set(starts)

    def poll(self, timeout_s: float) -> list[Message]:
        messages = []
        failures = {}
        message: Any
        for message in self._consumer.consume(5000, timeout_s):
            if not (error := message.error()):
                messages.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard((message.topic(), message.partition()))
            elif is_undecodable(message):
                failures[message.topic(), message.partition()] = message
            else:
                raise KafkaException(error)
        for where, failure in failures.items():
            messages += self._salvaged(where, failure)
        return messages

    def until_end(self) -> Iterator[Message]:
        """Yield messages until the end of each partition has been reached once."""
        last_message_at = monotonic()
        while self._unfinished:
            if messages := self.poll(0.05):
                yield from messages
                last_message_at = monotonic()
            elif monotonic() - last_message_at > REQUEST_TIMEOUT_S:
                raise RetriableError("the Kafka broker stopped answering")

    def close(self) -> None:
        self._consumer.close()

    def _salvaged(self, where: Partition, failure: Message) -> list[Message]:
        salvage = skip_undecodable(self._consumer, self._settings, failure, self._positions[where])
        self._positions[where] = salvage.next_offset
        if lost := salvage.lost:
            text = "Offsets %d to %d of %s partition %d cannot be decompressed, and are left out"
            log.warning(text, lost[0], lost[-1], *where)
        return salvage.messages


def time_of(message: Any) -> int:
    """A record's timestamp, held to the range of dates, since a producer can set any or none."""
    return min(max(0, message.timestamp()[1]), LAST_MS)


def read_up_to(settings: Settings, ends: Mapping[Partition, int]) -> Iterator[Message]:
    """Yield the messages from each partition's start up to its offset in `ends`."""
    return read_between(settings, dict.fromkeys(ends, OFFSET_BEGINNING), ends)


def read_between(
    settings: Settings, starts: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> Iterator[Message]:
    """Yield the messages from `starts` up to `ends`, however many more are written meanwhile."""
    unfinished = {where for where, start in starts.items() if max(0, start) < ends[where]}
    if not unfinished:
        return
    with closing(TopicReader(settings, {where: starts[where] for where in unfinished})) as reader:
        message: Any
        for message in reader.until_end():
            where = message.topic(), message.partition()
            if message.offset() < ends[where]:
                yield message
            if message.offset() >= ends[where] - 1:
                unfinished.discard(where)
            if not unfinished:
                return
