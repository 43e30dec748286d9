"""Every use of Faust's and aiokafka's private names. Their versions are pinned for it."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, cast

import faust
from aiokafka.errors import KafkaError
from aiokafka.structs import ConsumerRecord, TopicPartition
from faust.assignor.partition_assignor import PartitionAssignor
from faust.stores import rocksdb
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, EventT

from icsl_stream.messages.inputs import Source
from icsl_stream.service.cluster import Partition
from icsl_stream.service.journal import JournalledStore
from icsl_stream.service.topics import Topics

# aiokafka has one fetch in flight per broker, so a long poll of idle partitions delays busy ones.
POLL_MS = 50
# A fetch costs the same for one record as for hundreds, and takes the GIL from the engine.
LINGER_MS = 4

log = logging.getLogger("icsl")


@dataclass(frozen=True)
class Fetched:
    """A partition's share of one fetch, as one event: Faust's cost is per event."""

    epoch: int
    partition: Partition
    sources: list[Source]
    position: int  # can be well past the last source, after aborted or compacted records


class Owner(Protocol):
    topics: Topics

    async def take_over(self, epoch: int, assigned: list[Partition]) -> dict[Partition, int]:
        """The table has recovered. Return the offsets to read from."""

    def paused(self) -> set[Partition]: ...

    def fail(self, error: BaseException) -> None: ...


class App(faust.App):
    """An app whose agents get `Fetched` events, and whose owner says where reading starts.

    Faust drops queued events during a rebalance, and does not always rewind. So each rebalance
    ends by starting an epoch, and each epoch starts with a seek.
    """

    def __init__(self, owner: Owner, **settings: Any) -> None:
        self.owner, self.epoch = owner, 0
        super().__init__(owner.topics.group, PartitionAssignor=_OneRouter, Table=_Table, **settings)

    def on_rebalance_end(self) -> None:
        self.epoch += 1
        super().on_rebalance_end()

    async def commit_offsets(self, offsets: Mapping[Partition, int]) -> bool:
        consumer = cast(_Consumer, self.consumer)
        return await consumer._commit({TP(*where): offset for where, offset in offsets.items()})

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


def partition_store(table: Any, partition: int) -> JournalledStore:
    return table.data.journalled(partition)


class _Store(rocksdb.Store):
    """Faust's RocksDB store, with a changelog of journal parts in place of single keys."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._journalled: dict[int, JournalledStore] = {}

    def journalled(self, partition: int) -> JournalledStore:
        if partition not in self._journalled:
            self._journalled[partition] = JournalledStore(self._db_for_partition(partition))
        return self._journalled[partition]

    def persisted_offset(self, tp: TP) -> int:
        return self.journalled(tp.partition).next_offset - 1

    def apply_changelog_batch(self, batch: Iterable[EventT], to_key: Any, to_value: Any) -> None:
        try:
            for message in (event.message for event in batch):
                self.journalled(message.partition).replay(message.offset, message.value or b"")
        except Exception as error:  # Faust would log it and go on
            cast(App, self.app).owner.fail(error)

    def revoke_partitions(self, table: Any, tps: set[TP]) -> None:
        for tp in tps:
            if tp.topic in table.changelog_topic.topics:
                self._journalled.pop(tp.partition, None)
        super().revoke_partitions(table, tps)

    async def stop(self) -> None:
        self._journalled.clear()
        await super().stop()


class _Table(faust.Table):
    def _new_store(self) -> _Store:
        return _Store("rocksdb://", self.app, self, table_name=self.name, options=self.options)


class _OneRouter(PartitionAssignor):
    """Gives all input partitions to the worker with the internal topic's first partition."""

    def _get_copartitioned_groups(self, topics: set[str], *args: Any) -> Any:  # type: ignore[override]
        inputs = cast(App, self.app).owner.topics.inputs
        self._inputs = {topic: sorted(args[0].partitions_for_topic(topic)) for topic in inputs}
        return super()._get_copartitioned_groups(topics - set(inputs), *args)

    def _protocol_assignments(self, assignments: Any, *args: Any) -> Any:
        ordered = cast(App, self.app).owner.topics.ordered
        for assignment in assignments.values():
            if 0 in assignment.actives.get(ordered, ()):
                assignment.actives.update(self._inputs)
        return super()._protocol_assignments(assignments, *args)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = POLL_MS
        consumer._isolation_level = "read_committed"
        return consumer

    async def _fetch_records(self, consumer: Any, partitions: Any, **options: Any) -> Any:  # type: ignore[override]
        """Also gives each partition's position, as of this very fetch."""
        records = await super()._fetch_records(consumer, partitions, **options)
        assignment = consumer._subscription.subscription.assignment
        states = {tp: assignment.state_value(TopicPartition(*tp)) for tp in partitions}
        return records, {tp: s.position for tp, s in states.items() if s and s.has_valid_position}

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """Faust would crash, but a missed commit only means that some records are read again."""
        try:
            await self._ensure_consumer().commit(
                {TopicPartition(*p): o for p, o in offsets.items()}
            )
        except KafkaError as error:
            log.info("Offsets were not committed: %r", error)
            return False
        return True


class _Consumer(driver.Consumer):
    _epoch = 0

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """`_getmany` seeks instead, where no fetch can run at the same time."""

    def on_buffer_full(self, tp: TP) -> None:
        """The owner decides which partitions pause."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watchdog knows nothing of our commits."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        app = cast(App, self.app)
        if not app.rebalancing and self._epoch != app.epoch:
            await self._start_epoch(app)
        reading = not app.rebalancing and self._epoch == app.epoch
        wanted = {tp for tp in active_partitions or () if self._is_changelog_tp(tp) != reading}
        if not (wanted := wanted - app.owner.paused()):
            await asyncio.sleep(POLL_MS / 1000)
            return {}
        await asyncio.sleep(LINGER_MS / 1000)
        records, positions = cast(Any, await super()._getmany(wanted, POLL_MS / 1000))
        if not reading:
            return records
        return {
            tp: [self._as_one_record(tp, records.get(tp, []), position)]
            for tp, position in positions.items()
            if position != self._positions.get(tp)
        }

    async def _start_epoch(self, app: App) -> None:
        epoch = app.epoch
        assigned = [tp for tp in self.assignment() if not self._is_changelog_tp(tp)]
        try:
            starts = await app.owner.take_over(epoch, [(tp.topic, tp.partition) for tp in assigned])
            self._positions = {TP(*partition): offset for partition, offset in starts.items()}
            await self.seek_wait(self._positions)
            self._epoch = epoch
        except Exception as error:
            if not app.rebalancing and app.epoch == epoch:  # else the next epoch starts over
                app.owner.fail(error)
                await asyncio.Event().wait()

    def _as_one_record(self, tp: TP, records: list[Any], position: int) -> ConsumerRecord:
        self._positions[tp] = position
        self._read_offset.pop(tp, None)  # Faust drops records below it
        sources = [Source(*tp, r.offset, r.timestamp, r.key, r.value) for r in records]
        fetched = Fetched(self._epoch, (tp.topic, tp.partition), sources, position)
        return ConsumerRecord(*tp, position, 0, 0, None, fetched, None, 0, 0, ())


class _Transport(driver.Transport):
    Consumer = _Consumer
