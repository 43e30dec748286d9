"""A worker: what it runs on the partitions that the group gives it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from icsl_stream.engine.engine import Engine
from icsl_stream.errors import IcslError
from icsl_stream.models.factory import model_factory
from icsl_stream.service.app import build_app
from icsl_stream.service.backlog import Backlog
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.faust_internals import Fetched, partition_store
from icsl_stream.service.processor import Processor
from icsl_stream.service.publisher import Publisher
from icsl_stream.service.router import Router
from icsl_stream.serving.client import ModelClient

CHECKPOINT_S = 0.25
SCORES_PER_SECOND = 500
DRAIN_S = 6
LEAVE_S = 2

log = logging.getLogger("icsl")


class Worker:
    """Make it inside the event loop that will run it. It stops at the first unexpected error."""

    def __init__(self, cluster: Cluster, topic_ids: dict[str, str]) -> None:
        self.topics = cluster.topics
        self.epoch: int | None = None  # None while it holds no partitions
        self._cluster, self._topic_ids = cluster, topic_ids
        self._make_model = model_factory(
            lambda: ModelClient(cluster.settings), cluster.settings.checkpoint
        )
        self._routing, self._publishing = Publisher(cluster.settings), Publisher(cluster.settings)
        self._router: Router | None = None
        self._router_task: asyncio.Task[None] | None = None
        self._processors: dict[int, Processor] = {}
        self._backlog = Backlog()
        self._committed: dict[Partition, int] = {}
        self._busy = asyncio.Lock()  # held for each batch, and while partitions change hands
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._stopping = False
        self._app = build_app(cluster, self, self._data_dir())

    async def run(self, stop: asyncio.Event) -> None:
        jobs = self._run_app(), self._process_backlog(), self._checkpoint_regularly()
        tasks = [self._guarded(job) for job in jobs]
        stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        await asyncio.wait([stopped, self._failure], return_when=asyncio.FIRST_COMPLETED)
        self._stopping = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self.hand_over(), DRAIN_S)
        failure = self._failure.result() if self._failure.done() else None
        self._routing.close()
        self._publishing.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._app.stop(), LEAVE_S)
        for task in (*tasks, stopped):
            task.cancel()
        if failure:
            raise failure

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    async def route(self, fetched: Fetched) -> None:
        if fetched.epoch == self.epoch and self._router:
            self._router.add(fetched.partition, fetched.sources, fetched.position)

    async def learn(self, fetched: Fetched) -> None:
        if fetched.epoch == self.epoch:
            self._backlog.add(fetched.partition[1], fetched.sources)

    def paused(self) -> set[Partition]:
        inputs = self._router.merger.full() if self._router else set()
        return inputs | {(self.topics.ordered, number) for number in self._backlog.full()}

    async def take_over(self, epoch: int, assigned: list[Partition]) -> dict[Partition, int]:
        await self.hand_over()
        async with self._busy:
            if self._stopping or self._failure.done():
                return {}
            starts = await asyncio.to_thread(self._cluster.unread_offsets, assigned)
            self._committed = dict(starts)
            numbers = sorted(number for topic, number in assigned if topic == self.topics.ordered)
            for number in numbers:
                processor = self._open(number, len(numbers))
                await asyncio.to_thread(processor.recover, starts[self.topics.ordered, number])
                starts[self.topics.ordered, number] = processor.next_offset
                self._processors[number] = processor
            if inputs := {p: offset for p, offset in starts.items() if p[0] in self.topics.inputs}:
                self._router = Router(self._cluster, self._routing, self._topic_ids, inputs)
                self._router_task = self._guarded(self._router.run())
            self.epoch = epoch
        log.info("Worker ready: partitions %s%s", numbers, ", and routing" if inputs else "")
        return starts

    async def hand_over(self) -> None:
        """Finish the batch under way, commit, and let go of all partitions."""
        self.epoch = None
        async with self._busy:
            self.epoch = None  # `take_over` may have held the lock
            self._backlog.clear()
            if self._router_task:
                self._router_task.cancel()
            await self._checkpoint()
            self._router, self._router_task, self._processors = None, None, {}

    async def _process_backlog(self) -> None:
        while True:
            await self._backlog.wait()
            async with self._busy:
                if turn := self._backlog.peek():
                    number, envelopes = turn
                    done = await self._in_thread(self._processors[number].process, envelopes)
                    self._backlog.end_turn(number, done)

    async def _checkpoint_regularly(self) -> None:
        while True:
            async with self._busy:
                scores = await self._checkpoint()
            await asyncio.sleep(max(CHECKPOINT_S, scores / SCORES_PER_SECOND))

    async def _checkpoint(self) -> int:
        """Publish the scores, then commit: so no lag means that the scores are up to date."""
        if self._failure.done():
            return 0
        offsets = dict(self._router.routed) if self._router else {}
        offsets |= {(self.topics.ordered, n): p.next_offset for n, p in self._processors.items()}
        scores = await self._in_thread(
            lambda: sum(processor.publish_scores() for processor in self._processors.values())
        )
        if offsets and offsets != self._committed and await self._app.commit_offsets(offsets):
            self._committed = offsets
        return scores

    async def _in_thread(self, function: Callable[..., int], *arguments: Any) -> int:
        """An error leaves a processor ahead of its changelog, so nothing may be committed."""
        try:
            return await asyncio.to_thread(function, *arguments)
        except BaseException as error:
            self.fail(error)
            raise

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        if not self._stopping:
            raise self._app.crash_reason or IcslError("the Faust app stopped by itself")

    def _guarded(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(on_done)
        return task

    def _open(self, partition: int, among: int) -> Processor:
        store = partition_store(self._app.tables["state"], partition)
        engine = Engine(store, self._cluster.settings, self._make_model)
        engine.cache_bytes //= among
        ordered = self.topics.ordered
        layout = f"{self._topic_ids[ordered]}/{len(self._cluster.partitions(ordered))}"
        return Processor(partition, store, engine, self._publishing, self.topics, layout)

    def _data_dir(self) -> Path:
        """Named for the changelog, so that another cluster's files are never taken for its."""
        path = self._cluster.settings.data_dir.absolute() / self._topic_ids[self.topics.changelog]
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise IcslError(
                f"cannot use the data directory {path.parent}: {error.strerror}"
            ) from None
        return path
