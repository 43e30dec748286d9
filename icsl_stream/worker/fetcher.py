"""Reads a consumer loop's partitions in bulk through librdkafka, with backpressure."""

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

POLL_S = 0.05  # the longest wait for a record, so that an idle loop still does its other work
MAX_RECORDS = 20_000  # in one fetch
RESUME_LEVEL = 0.5  # pausing drops what librdkafka has fetched ahead, so a pause should be long

# How full the caller's buffer for each partition is: 0 is empty, and 1 is full.
FillLevels = Mapping[Partition, float]


@dataclass(slots=True)
class Fetched:
    """The records that one fetch has brought from one partition."""

    partition: Partition
    sources: list[Source]
    # The next offset to read. It can be well past the last source, after aborted or compacted
    # records.
    position: int


class Fetcher:
    """A consumer of fixed partitions, which pauses one while the caller's buffer for it is full."""

    def __init__(
        self,
        settings: Settings,
        starts: Mapping[Partition, int],
        on_undecodable: Callable[[Partition, range], None],
    ) -> None:
        """`on_undecodable` is told the offsets of each batch that has to be left out."""
        self._settings = settings
        self._on_undecodable = on_undecodable
        self._consumer = consumer_at(settings, starts, out_of_range="error")
        self._positions = dict(starts)
        self._paused: set[Partition] = set()

    def close(self) -> None:
        self._consumer.close()

    def last_seen_ends(self) -> dict[Partition, int] | None:
        """The partitions' end offsets as of the last fetch, or None if any is not known."""
        if self._paused:
            return None
        ask = self._consumer.get_watermark_offsets
        ends = {where: ask(TopicPartition(*where), cached=True)[1] for where in self._positions}
        return ends if min(ends.values()) >= 0 else None

    def fetch(self, fill_levels: FillLevels, wait_s: float) -> list[Fetched]:
        """Return the records that have come. If none has, wait up to `wait_s`."""
        self._pause_or_resume(fill_levels)
        # `poll` returns with the first record, where `consume` would wait for a full batch.
        if (first := self._consumer.poll(wait_s)) is None:
            return []
        found: dict[Partition, Fetched] = {}
        failures = self._collect([first, *self._consumer.consume(MAX_RECORDS, 0)], found)
        for where, failure in failures.items():
            salvage = skip_undecodable(
                self._consumer, self._settings, failure, found[where].position
            )
            self._collect(salvage.messages, found)
            if salvage.lost:
                self._on_undecodable(where, salvage.lost)
            found[where].position = salvage.next_offset
        moved = [each for where, each in found.items() if each.position > self._positions[where]]
        self._positions |= {each.partition: each.position for each in moved}
        return moved

    def _collect(
        self, messages: list[Any], found: dict[Partition, Fetched]
    ) -> dict[Partition, Any]:
        """Add the records to `found`. Returns the errors about batches that were not decoded."""
        failures = {}
        for message in messages:
            where = message.topic(), message.partition()
            if (fetched := found.get(where)) is None:
                fetched = found[where] = Fetched(where, [], self._positions.get(where, 0))
            (topic, number) = fetched.partition
            offset = message.offset()
            if error := message.error():
                if error.code() == KafkaError._PARTITION_EOF:
                    fetched.position = max(fetched.position, offset)
                elif is_undecodable(message):
                    failures[where] = message
                else:
                    raise RetriableError(f"cannot read {topic} partition {number}: {error.str()}")
            elif offset >= fetched.position:
                fetched.position = offset + 1
                time_ms = message.timestamp()[1]
                source = Source(topic, number, offset, time_ms, message.key(), message.value())
                if headers := headers_of(message):
                    source.headers = bounded(headers)
                fetched.sources.append(source)
        return failures

    def _pause_or_resume(self, fill_levels: FillLevels) -> None:
        """Pause the partitions whose buffer is full, and resume them below `RESUME_LEVEL`."""
        full = {
            at
            for at, level in fill_levels.items()
            if level >= (RESUME_LEVEL if at in self._paused else 1)
        }
        if pausing := full - self._paused:
            self._consumer.incremental_unassign([TopicPartition(*where) for where in pausing])
        if resuming := self._paused - full:
            starts = [TopicPartition(*where, self._positions[where]) for where in resuming]
            self._consumer.incremental_assign(starts)
        self._paused = full
