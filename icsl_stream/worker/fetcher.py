"""Reads a worker's partitions in bulk, and holds back those that are read too far ahead."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, TopicPartition

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Partition
from icsl_stream.kafka.consumers import consumer_at, is_undecodable, skip_undecodable
from icsl_stream.messages.headers import bounded, headers_of
from icsl_stream.messages.inputs import Source
from icsl_stream.settings import Settings

POLL_S = 0.05
MOST_RECORDS = 20_000

Loads = Mapping[Partition, float]  # what is held of a partition, as a share of what may be


@dataclass(slots=True)
class Fetched:
    partition: Partition
    sources: list[Source]
    position: int  # can be well past the last source, after aborted or compacted records


class Fetcher:
    def __init__(
        self,
        settings: Settings,
        starts: Mapping[Partition, int],
        on_undecodable: Callable[[Partition, range], None],
    ) -> None:
        """`on_undecodable` is told the offsets of each batch that has to be left out."""
        self._settings, self._on_undecodable = settings, on_undecodable
        self._consumer = consumer_at(settings, starts, out_of_range="error")
        self._positions = dict(starts)
        self._paused: set[Partition] = set()

    def close(self) -> None:
        self._consumer.close()

    def last_seen_ends(self) -> dict[Partition, int] | None:
        """Where the partitions ended at the last fetch, if all are being fetched."""
        if self._paused:
            return None
        ask = self._consumer.get_watermark_offsets
        ends = {where: ask(TopicPartition(*where), cached=True)[1] for where in self._positions}
        return ends if min(ends.values()) >= 0 else None

    def fetch(self, loads: Loads, *, waits: bool) -> list[Fetched]:
        """What has come. If nothing has and it `waits`, that is for up to `POLL_S`."""
        self._pace(loads)
        if (first := self._consumer.poll(POLL_S * waits)) is None:  # `consume` waits for them all
            return []
        found: dict[Partition, Fetched] = {}
        failures = self._sort([first, *self._consumer.consume(MOST_RECORDS, 0)], found)
        for where, failure in failures.items():
            salvage = skip_undecodable(
                self._consumer, self._settings, failure, found[where].position
            )
            self._sort(salvage.messages, found)
            if salvage.lost:
                self._on_undecodable(where, salvage.lost)
            found[where].position = salvage.next_offset
        moved = [each for where, each in found.items() if each.position > self._positions[where]]
        self._positions |= {each.partition: each.position for each in moved}
        return moved

    def _sort(self, messages: list[Any], found: dict[Partition, Fetched]) -> dict[Partition, Any]:
        """Add the records to `found`. Returns the errors about batches that were not decoded."""
        failures = {}
        for message in messages:
            where = message.topic(), message.partition()
            if (fetched := found.get(where)) is None:
                fetched = found[where] = Fetched(where, [], self._positions.get(where, 0))
            (topic, number), offset = fetched.partition, message.offset()
            if error := message.error():
                if error.code() == KafkaError._PARTITION_EOF:
                    fetched.position = max(fetched.position, offset)
                elif is_undecodable(message):
                    failures[where] = message
                else:
                    raise RetriableError(f"cannot read {topic} partition {number}: {error.str()}")
            elif offset >= fetched.position:
                fetched.position, time_ms = offset + 1, message.timestamp()[1]
                source = Source(topic, number, offset, time_ms, message.key(), message.value())
                if headers := headers_of(message):
                    source.headers = bounded(headers)
                fetched.sources.append(source)
        return failures

    def _pace(self, loads: Loads) -> None:
        """Pausing drops what was fetched ahead, so it lasts until half the load is gone."""
        full = {at for at, load in loads.items() if load >= (0.5 if at in self._paused else 1)}
        if pausing := full - self._paused:
            self._consumer.incremental_unassign([TopicPartition(*where) for where in pausing])
        if resuming := self._paused - full:
            starts = [TopicPartition(*where, self._positions[where]) for where in resuming]
            self._consumer.incremental_assign(starts)
        self._paused = full
