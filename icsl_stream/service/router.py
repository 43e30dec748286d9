"""The duty of moving events and labels to the internal topic: merged by time, split by stream."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from zlib import crc32

from confluent_kafka import KafkaException

from icsl_stream.errors import SetbackError
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source, stream_of
from icsl_stream.service.cluster import Cluster, Commit, Partition
from icsl_stream.service.duty import Duty
from icsl_stream.service.envelope import Envelope, fill_envelopes, tick
from icsl_stream.service.fetcher import Fetched, Fetcher, Loads
from icsl_stream.service.losses import skip_losses
from icsl_stream.service.merge import Merger
from icsl_stream.service.publisher import Message, Publisher

STALE_ENDS_MS = 100
DISTRUST_MS = 10_000
LONGEST_TICK_S = 30
TOPIC_CHECK_S = 5


@lru_cache(1 << 16)
def partition_of(stream: str, partitions: int) -> int:
    return crc32(stream.encode()) % partitions


class Router(Duty):
    """One worker of a group runs this, on all input partitions.

    After a fault it sends some records again; `Inbox` knows them by their offsets.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._topics, settings = cluster.topics, cluster.settings
        self._partitions = len(cluster.partitions(self._topics.ordered))
        shortest_wait = min(own.label_wait for own in (settings, *settings.streams.values()))
        self._tick_s = min(LONGEST_TICK_S, max(0.25, shortest_wait.total_seconds() / 4))
        self._arrived = asyncio.Event()
        self._merger = Merger({}, self._topics.labels)
        self._topic_ids: dict[str, str] = {}
        self._routed: dict[Partition, int] = {}  # all before these is in the internal topic
        self._ends: Mapping[Partition, int] = {}
        self._asked_ms = self._distrust_until_ms = 0.0

    async def _prepare(
        self, partitions: list[Partition], publisher: Publisher
    ) -> dict[Partition, int]:
        """A commit's note is its topic's id, so that a recreated topic is read from its start."""
        self._topic_ids = ids = await asyncio.to_thread(self._cluster.topic_ids)
        commits = await asyncio.to_thread(self._cluster.commits, partitions)
        wanted = {at: c.offset if c.note in ("", ids[at[0]]) else 0 for at, c in commits.items()}
        starts = await asyncio.to_thread(skip_losses, self._cluster, publisher, wanted)
        self._merger = Merger(starts, self._topics.labels)
        self._routed = self._ends = starts
        return starts

    async def _work(self, fetcher: Fetcher, publisher: Publisher) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_topic_ids())
            await self._route(fetcher, publisher)

    async def _watch_topic_ids(self) -> None:
        """librdkafka would read a recreated topic from the old offsets, without a word."""
        while True:
            await asyncio.sleep(TOPIC_CHECK_S)
            with suppress(KafkaException):
                if await asyncio.to_thread(self._cluster.topic_ids) != self._topic_ids:
                    raise SetbackError("a topic has been recreated")

    async def _route(self, fetcher: Fetcher, publisher: Publisher) -> None:
        merger = self._merger
        next_tick = time.monotonic() + self._tick_s
        while True:
            await self._wait(until=next_tick)
            await self._find_ends(fetcher)
            released = merger.release(self._ends, self._asked_ms)
            offsets = merger.unreleased_offsets()
            if released:
                await asyncio.to_thread(self._forward, released, publisher)
            self._routed = offsets
            if time.monotonic() >= next_tick:
                await self._tick(released, publisher)
                next_tick = time.monotonic() + self._tick_s
            elif not released:
                await self._await_arrival(0.005)

    def _add(self, fetched: list[Fetched]) -> None:
        now_ms = _now_ms()
        for each in fetched:
            self._merger.add(each.partition, each.sources, each.position, now_ms)
        self._arrived.set()

    def _loads(self) -> Loads:
        return self._merger.loads()

    async def _checkpoint(self, publisher: Publisher) -> dict[Partition, Commit]:
        return {at: Commit(offset, self._topic_ids[at[0]]) for at, offset in self._routed.items()}

    async def _wait(self, until: float) -> None:
        while (due_ms := self._merger.next_due_ms()) is None and time.monotonic() < until:
            self._routed = self._merger.unreleased_offsets()
            await self._await_arrival(until - time.monotonic())
        while due_ms is not None and (left_ms := due_ms - _now_ms()) > 0:
            await self._await_arrival(left_ms / 1000)
            due_ms = self._merger.next_due_ms()

    async def _await_arrival(self, timeout_s: float) -> None:
        self._arrived.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._arrived.wait()

    async def _find_ends(self, fetcher: Fetcher) -> None:
        """Live records cannot wait for a question to the brokers, and go by the last fetch."""
        now_ms = _now_ms()
        if not self._merger.has_read(self._ends):
            if now_ms - self._asked_ms < STALE_ENDS_MS:
                return
            self._distrust_until_ms = now_ms + DISTRUST_MS  # fetches count open transactions in
        is_hurried = self._merger.is_live() and now_ms > self._distrust_until_ms
        ends = fetcher.last_seen_ends() if is_hurried else None
        self._ends = ends or await asyncio.to_thread(self._cluster.end_offsets, list(self._routed))
        self._asked_ms = now_ms

    async def _tick(self, released: list[Source], publisher: Publisher) -> None:
        """Move the clock of every partition, but never past a record that is still to come."""
        if self._merger.next_due_ms() is None and self._merger.has_read(self._ends):
            now_ms = int(self._asked_ms)
        elif released:
            now_ms = released[-1].time_ms
        else:
            return
        await asyncio.to_thread(self._send, enumerate([tick(now_ms)] * self._partitions), publisher)

    def _forward(self, sources: list[Source], publisher: Publisher) -> None:
        by_partition: dict[int, list[tuple[str, Source]]] = defaultdict(list)
        for source in sources:
            stream = stream_of(source.value)
            by_partition[partition_of(stream, self._partitions)].append((stream, source))
        # One envelope per partition at a time: if one landed after another had failed, the
        # failed one's records would later be taken for repeats.
        ids, labels = self._topic_ids, self._topics.labels
        for envelopes in zip_longest(
            *(fill_envelopes(r, ids, labels) for r in by_partition.values())
        ):
            self._send(zip(by_partition, envelopes, strict=True), publisher)

    def _send(self, envelopes: Iterable[tuple[int, Envelope | None]], publisher: Publisher) -> None:
        publisher.send(
            Message(self._topics.ordered, None, pack(envelope), partition=partition)
            for partition, envelope in envelopes
            if envelope
        )


def _now_ms() -> float:
    return 1000 * time.time()
