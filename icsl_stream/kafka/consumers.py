"""Consumers that read from given offsets, and a way past batches that they cannot decompress.

A broker limits only the compressed size of a producer's batch. librdkafka refuses a zstd batch
that inflates past `receive.message.max.bytes`, and a damaged batch of any codec, and then fetches
it again for ever.
"""

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Partition, client_config
from icsl_stream.settings import Settings

# A usual fetch can hold many batches, so only a batch that is fetched alone may inflate this far.
MAX_INFLATED_BYTES = 512 << 20
MAX_SALVAGED_RECORDS = 200_000  # at a time; the batch is fetched again for the rest
_UNDECODABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG)
# A broker always sends one whole batch, however low these limits are.
_ONE_BATCH = {"max.partition.fetch.bytes": 1, "queued.max.messages.kbytes": 1}


@dataclass(frozen=True)
class Salvage:
    """What could be read of a batch that failed to decompress.

    If nothing could be read, `lost` has the batch's offsets.
    """

    messages: list[Any]
    next_offset: int
    lost: range = range(0)


def consumer_at(
    settings: Settings,
    starts: Mapping[Partition, int],
    out_of_range: str = "earliest",
    config: Mapping[str, int] | None = None,
) -> Consumer:
    """A consumer that reads the partitions from `starts`, joins no group and commits nothing."""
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
            **(config or {}),
        }
    )
    consumer.incremental_assign([TopicPartition(*where, at) for where, at in starts.items()])
    return consumer


def is_undecodable(message: Any) -> bool:
    """Whether this is librdkafka's error about a batch. Its offset is that of the batch's start."""
    error = message.error()
    return error is not None and error.code() in _UNDECODABLE


def skip_undecodable(
    consumer: Consumer, settings: Settings, failure: Any, position: int
) -> Salvage:
    """Read the batch that `failure` is about, from `position` on, and move `consumer` past it."""
    where = failure.topic(), failure.partition()
    salvage = _salvage(settings, where, failure.offset(), max(position, failure.offset()))
    consumer.incremental_unassign([TopicPartition(*where)])
    consumer.incremental_assign([TopicPartition(*where, salvage.next_offset)])
    return salvage


def _salvage(settings: Settings, where: Partition, batch_offset: int, start: int) -> Salvage:
    """Fetch the batch by itself, with a higher limit on its inflated size."""
    larger_limit = {"receive.message.max.bytes": MAX_INFLATED_BYTES}
    fetched = _fetch_alone(settings, where, start, larger_limit)
    first = fetched[0]
    if messages := list(takewhile(lambda message: not message.error(), fetched)):
        return Salvage(messages, messages[-1].offset() + 1)
    if not is_undecodable(first) and first.error().code() != KafkaError._PARTITION_EOF:
        raise KafkaException(first.error())
    if first.offset() > batch_offset:  # the batch was of an aborted transaction
        return Salvage([], first.offset())
    end = _end_of_batch(settings, where, batch_offset, start)
    return Salvage([], end, lost=range(start, end))


def _end_of_batch(settings: Settings, where: Partition, batch_offset: int, inside: int) -> int:
    """The offset that follows an undecodable batch, given an offset `inside` it.

    No request tells where a batch ends. But a fetch from any offset within it fails in the same
    way, so the end is found by doubling steps and then a binary search.
    """

    def is_past(offset: int) -> bool:
        first = _fetch_alone(settings, where, offset, {})[0]
        return not is_undecodable(first) or first.offset() != batch_offset

    step = 1
    while not is_past(inside + step):
        inside += step
        step *= 2
    candidates = range(inside + 1, inside + step)
    return candidates.start + bisect_left(candidates, True, key=is_past)


def _fetch_alone(
    settings: Settings, where: Partition, offset: int, config: dict[str, int]
) -> list[Any]:
    with closing(consumer_at(settings, {where: offset}, "error", _ONE_BATCH | config)) as consumer:
        if (first := consumer.poll(REQUEST_TIMEOUT_S)) is None:
            raise RetriableError("the Kafka broker stopped answering")
        return [first, *consumer.consume(MAX_SALVAGED_RECORDS, 0)]
