"""The duty of feeding the internal topic to the engine, which runs in a thread of its own."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from icsl_stream.messages.inputs import size_of
from icsl_stream.service.cluster import Cluster, Commit, Partition
from icsl_stream.service.duty import CHECKPOINT_S, Duty
from icsl_stream.service.fetcher import Fetched, Fetcher, Loads
from icsl_stream.service.partitions import Partitions
from icsl_stream.service.publisher import Publisher

READ_AHEAD_BYTES = 128 << 20
SCORES_PER_SECOND = 500

T = TypeVar("T")


class Learning(Duty):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._partitions = Partitions(cluster)
        self._thread = ThreadPoolExecutor(1)
        self._arrived: list[Fetched] = []
        self._has_arrived = asyncio.Event()
        self._held: Counter[Partition] = Counter()  # bytes

    async def close(self) -> None:
        await self._in_thread(lambda: self._partitions.close(self._partitions.open))

    async def _prepare(
        self, partitions: list[Partition], publisher: Publisher
    ) -> dict[Partition, int]:
        self._arrived, self._held = [], Counter()
        numbers = [number for _, number in partitions]
        return await self._in_thread(self._partitions.take_over, numbers, publisher)

    async def _work(self, fetcher: Fetcher, publisher: Publisher) -> None:
        while True:
            arrived, self._arrived = self._arrived, []
            self._has_arrived.clear()
            has_more = await self._in_thread(self._partitions.work, arrived, publisher)
            self._held = Counter(self._partitions.held_bytes())
            self._count(self._arrived)
            if not has_more:
                await self._has_arrived.wait()

    def _add(self, fetched: list[Fetched]) -> None:
        if fetched := [each for each in fetched if each.sources]:
            self._arrived += fetched
            self._count(fetched)
            self._has_arrived.set()

    def _count(self, fetched: list[Fetched]) -> None:
        for each in fetched:
            self._held[each.partition] += size_of(each.sources)

    def _loads(self) -> Loads:
        """A busy partition may fill the room that others leave, but each keeps its own share."""
        total, count = self._held.total(), len(self._held)
        return {at: min(total, count * own) / READ_AHEAD_BYTES for at, own in self._held.items()}

    async def _checkpoint(self, publisher: Publisher) -> dict[Partition, Commit]:
        commits, scores = await self._in_thread(self._partitions.checkpoint, publisher)
        self._checkpoint_s = max(CHECKPOINT_S, scores / SCORES_PER_SECOND)
        return commits

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))
