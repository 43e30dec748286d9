"""What a worker's two jobs, routing and learning, have in common."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from itertools import count
from typing import NamedTuple

from confluent_kafka import KafkaException

from icsl_stream.errors import SetbackError, first_of
from icsl_stream.service.cluster import Cluster, Commit, Partition
from icsl_stream.service.fetcher import Fetched, Fetcher, Loads
from icsl_stream.service.publisher import Publisher

CHECKPOINT_S = 0.25
DRAIN_S = 5
RETRY_S = 1.5  # longer than a heartbeat, which tells a worker that it has lost its partitions

log = logging.getLogger("icsl")


class Delivery(NamedTuple):
    """A whole fetch, as one event for an agent: Faust's cost is per event."""

    fetcher: Fetcher
    number: int
    fetched: list[Fetched]


class Group(NamedTuple):
    """How a duty reaches its agent, and commits offsets."""

    deliver: Callable[[Delivery], Awaitable[None]]
    commit: Callable[[Mapping[Partition, Commit]], Awaitable[bool]]


class Duty(ABC):
    """Reads some partitions and works on them. After a setback, it starts over from Kafka."""

    def __init__(self, cluster: Cluster) -> None:
        self.is_ready = False
        self._cluster = cluster
        self._fetcher: Fetcher | None = None
        self._received = count()
        self._committed: Mapping[Partition, Commit] = {}
        self._checkpoint_s = CHECKPOINT_S

    async def run(self, partitions: list[Partition], group: Group) -> None:
        """Until cancelled, which finishes the work under way and commits it."""
        while True:
            try:
                with closing(Publisher(self._cluster.settings)) as publisher:
                    await self._attempt(partitions, group, publisher)
            except* (SetbackError, KafkaException) as setbacks:
                log.warning("Starting over: %s", first_of(setbacks))
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # a task group lets its errors hide that
            await asyncio.sleep(RETRY_S)

    def receive(self, delivery: Delivery) -> None:
        if delivery.fetcher is self._fetcher:  # else it is from an earlier attempt
            assert delivery.number == next(self._received), "Faust dropped a fetch"
            self._add(delivery.fetched)

    async def _attempt(self, partitions: list[Partition], group: Group, out: Publisher) -> None:
        starts = await self._prepare(partitions, out)
        self._fetcher = fetcher = Fetcher(self._cluster.settings, starts)
        sent, self._received = count(), count()
        self._committed, self.is_ready = {}, True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._work(fetcher, out))
                tasks.create_task(self._commit_regularly(group, out))
                await fetcher.run(
                    self._loads, lambda got: group.deliver(Delivery(fetcher, next(sent), got))
                )
        finally:
            self._fetcher, self.is_ready = None, False
            with suppress(TimeoutError, SetbackError):  # then some records are read again
                await asyncio.wait_for(self._commit(group, out), DRAIN_S)

    async def _commit_regularly(self, group: Group, publisher: Publisher) -> None:
        while True:
            await self._commit(group, publisher)
            await asyncio.sleep(self._checkpoint_s)

    async def _commit(self, group: Group, publisher: Publisher) -> None:
        commits = await self._checkpoint(publisher)
        if commits and commits != self._committed and await group.commit(commits):
            self._committed = commits

    @abstractmethod
    async def _prepare(
        self, partitions: list[Partition], publisher: Publisher
    ) -> dict[Partition, int]:
        """The offsets to read from."""

    @abstractmethod
    async def _work(self, fetcher: Fetcher, publisher: Publisher) -> None: ...

    @abstractmethod
    def _add(self, fetched: list[Fetched]) -> None: ...

    @abstractmethod
    def _loads(self) -> Loads: ...

    @abstractmethod
    async def _checkpoint(self, publisher: Publisher) -> dict[Partition, Commit]:
        """What is safe to commit."""
