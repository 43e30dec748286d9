"""Our subclasses of Faust's app, assignor and consumer.

They hold every use of Faust's and aiokafka's private names, which is why both versions are pinned.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import aiokafka.client
import faust
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata, TopicPartition
from faust.assignor.partition_assignor import PartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from icsl_stream.kafka.cluster import Commit, Partition
from icsl_stream.kafka.topics import Topics

log = logging.getLogger("icsl")

# Otherwise a broker would replace a deleted topic of ours with one that has its own defaults.
# aiokafka has no setting for this.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class App(faust.App):
    """A Faust app whose consumer joins the group and commits, and leaves fetching to `Fetcher`."""

    def __init__(
        self, topics: Topics, on_assigned: Callable[[list[Partition]], None], **settings: Any
    ) -> None:
        self.own_topics = topics
        self._on_assigned = on_assigned
        super().__init__(topics.group, PartitionAssignor=_OneRouterAssignor, **settings)

    def on_rebalance_end(self) -> None:
        """Hand out the new partitions. Any earlier, Faust could still empty the agents' queues."""
        super().on_rebalance_end()
        self._on_assigned([(tp.topic, tp.partition) for tp in self.consumer.assignment()])

    async def commit_offsets(self, commits: Mapping[Partition, Commit]) -> bool:
        thread = cast(Any, self.consumer)._thread
        return await thread.call_thread(thread.commit_with_metadata, commits)

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


class _OneRouterAssignor(PartitionAssignor):
    """Faust's partition assignor, changed so that exactly one worker routes.

    All partitions of our own input topics go to the worker that has partition 0 of the ordered
    topic. It also evens out the ordered topic's partitions, of which Faust can leave a worker none.
    """

    def _get_copartitioned_groups(self, topics: set[str], *args: Any) -> Any:  # type: ignore[override]
        inputs = cast(App, self.app).own_topics.own_inputs
        self._inputs = {
            topic: sorted(args[0].partitions_for_topic(topic) or ()) for topic in inputs
        }
        return super()._get_copartitioned_groups(topics - set(inputs), *args)

    def _protocol_assignments(self, assignments: Any, *args: Any) -> Any:
        ordered = cast(App, self.app).own_topics.ordered
        shares = [assignment.actives.setdefault(ordered, []) for assignment in assignments.values()]
        while len(most := max(shares, key=len)) > len(fewest := min(shares, key=len)) + 1:
            fewest.append(most.pop())
        for assignment in assignments.values():
            assignment.standbys.clear()
            if 0 in assignment.actives[ordered]:
                assignment.actives.update(self._inputs)
        return super()._protocol_assignments(assignments, *args)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Faust's thread for aiokafka, with every partition paused and a commit of our own."""

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        consumer.pause(*consumer.assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def commit_with_metadata(self, commits: Mapping[Partition, Commit]) -> bool:
        """Commit the offsets, and return whether that worked.

        Faust would crash on a failure, but a missed commit only means that some records are read
        again.
        """
        # confluent-kafka reads the metadata up to the first zero byte, even past its end.
        offsets = {
            TopicPartition(*where): OffsetAndMetadata(offset, f"{metadata}\0")
            for where, (offset, metadata) in commits.items()
        }
        consumer: Any = self._ensure_consumer()
        subscription = consumer._subscription.subscription
        assignment = subscription and subscription.assignment
        # The user's partitions are no part of the assignment, which `commit` would insist on.
        users = cast(App, self.app).own_topics.users_inputs
        if not assignment or any(tp not in assignment.tps for tp in offsets if tp[0] not in users):
            return False
        try:
            await consumer._coordinator.commit_offsets(assignment, offsets)
        except KafkaError as error:
            log.info("Offsets were not committed: %r", error)
            return False
        return True


class _Consumer(driver.Consumer):
    """Faust's consumer, with its fetching, seeking and watchdog turned off."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """Do nothing, since each consumer loop finds its own offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing, since Faust's watchdog knows nothing of our commits."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        await asyncio.sleep(timeout)
        return {}


class _Transport(driver.Transport):
    """Faust's aiokafka transport, with our consumer."""

    Consumer = _Consumer
