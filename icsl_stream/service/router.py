"""Moves events and labels to the internal topic: merged by time, and partitioned by stream."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import zip_longest
from zlib import crc32

from confluent_kafka import KafkaException

from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source, stream_of
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.envelope import Envelope, fill_envelopes, tick
from icsl_stream.service.merge import Merger
from icsl_stream.service.publisher import Message, Publisher

# Compression lets larger records into a topic than a dead letter can hold. They are cut.
MAX_VALUE_BYTES = 7 << 20
MAX_KEY_BYTES = 512 << 10
STALE_ENDS_MS = 100
LONGEST_TICK_S = 30

log = logging.getLogger("icsl")


def partition_of(stream: str, partitions: int) -> int:
    return crc32(stream.encode()) % partitions


class Router:
    """One worker of a group runs this, on all input partitions.

    After a fault it sends some records again; `Processor` knows them by their offsets.
    """

    def __init__(
        self,
        cluster: Cluster,
        publisher: Publisher,
        topic_ids: dict[str, str],
        starts: dict[Partition, int],
    ) -> None:
        self.routed = starts  # all before these offsets is in the internal topic
        self.merger = Merger(starts, cluster.topics.labels)
        self._cluster, self._publisher = cluster, publisher
        self._topic_ids = {topic: topic_ids[topic] for topic in cluster.topics.inputs}
        self._topic = cluster.topics.ordered
        self._partitions = len(cluster.partitions(self._topic))
        self._arrived = asyncio.Event()
        self._ends, self._asked_ms = starts, 0.0
        settings = cluster.settings
        shortest_wait = min(own.label_wait for own in (settings, *settings.streams.values()))
        self._tick_s = min(LONGEST_TICK_S, max(0.25, shortest_wait.total_seconds() / 4))

    def add(self, partition: Partition, sources: list[Source], position: int) -> None:
        self.merger.add(partition, sources, position, _now_ms())
        self._arrived.set()

    async def run(self) -> None:
        next_tick = time.monotonic() + self._tick_s
        while True:
            await self._wait(until=next_tick)
            if self.merger.has_read(self._ends) or _now_ms() - self._asked_ms > STALE_ENDS_MS:
                await self._ask_for_ends()
            released = self.merger.release(self._ends, self._asked_ms)
            offsets = self.merger.unreleased_offsets()
            if released:
                await asyncio.to_thread(self._forward, released)
            self.routed = offsets
            if time.monotonic() >= next_tick:
                await self._tick(released)
                next_tick = time.monotonic() + self._tick_s
            elif not released:
                await self._await_arrival(0.005)

    async def _wait(self, until: float) -> None:
        while (due_ms := self.merger.next_due_ms()) is None and time.monotonic() < until:
            self.routed = self.merger.unreleased_offsets()
            await self._await_arrival(until - time.monotonic())
        while due_ms is not None and (left_ms := due_ms - _now_ms()) > 0:
            await self._await_arrival(left_ms / 1000)
            due_ms = self.merger.next_due_ms()

    async def _await_arrival(self, timeout_s: float) -> None:
        self._arrived.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._arrived.wait()

    async def _ask_for_ends(self) -> None:
        while True:
            asked_ms = _now_ms()
            try:
                self._ends = await asyncio.to_thread(self._cluster.end_offsets, list(self.routed))
                self._asked_ms = asked_ms
                return
            except KafkaException as error:
                log.warning("Cannot list the input offsets, trying again: %s", error.args[0].str())
                await asyncio.sleep(1)

    async def _tick(self, released: list[Source]) -> None:
        """Move the clock of every partition, but never past a record that is still to come."""
        if self.merger.next_due_ms() is None and self.merger.has_read(self._ends):
            now_ms = int(self._asked_ms)
        elif released:
            now_ms = released[-1].time_ms
        else:
            return
        await asyncio.to_thread(self._send, enumerate([tick(now_ms)] * self._partitions))

    def _forward(self, sources: list[Source]) -> None:
        by_partition: dict[int, list[Source]] = defaultdict(list)
        for source in sources:
            source.value = source.value and source.value[:MAX_VALUE_BYTES]
            source.key = source.key and source.key[:MAX_KEY_BYTES]
            by_partition[partition_of(stream_of(source.value), self._partitions)].append(source)
        # One envelope per partition at a time: if one landed after another had failed, the
        # failed one's records would later be taken for repeats.
        queues = (fill_envelopes(own, self._topic_ids) for own in by_partition.values())
        for envelopes in zip_longest(*queues):
            self._send(zip(by_partition, envelopes, strict=True))

    def _send(self, envelopes: Iterable[tuple[int, Envelope | None]]) -> None:
        self._publisher.send(
            Message(self._topic, None, pack(envelope), partition=partition)
            for partition, envelope in envelopes
            if envelope
        )


def _now_ms() -> float:
    return 1000 * time.time()
