"""A worker: starts and stops its duties as the group gives and takes partitions."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from icsl_stream.errors import IcslError, first_of
from icsl_stream.service.app import build_app
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.duty import Duty
from icsl_stream.service.learning import Learning
from icsl_stream.service.router import Router

LEAVE_S = 2

log = logging.getLogger("icsl")


class Worker:
    """Make it inside the event loop that will run it. It stops at an error that is no setback."""

    def __init__(self, cluster: Cluster) -> None:
        self._learning = Learning(cluster)
        self._duties = {
            cluster.topics.inputs: Router(cluster),
            (cluster.topics.ordered,): self._learning,
        }
        self._topics = cluster.topics
        self._on_duty: list[Duty] | None = None  # None between assignments
        self._shift: asyncio.Task[None] | None = None  # the work on one assignment
        self._working = asyncio.Lock()  # held until a shift has wound up
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._stopping = False
        self._app, self._groups = build_app(cluster, self._duties, self)

    @property
    def is_ready(self) -> bool:
        return self._on_duty is not None and all(duty.is_ready for duty in self._on_duty)

    async def run(self, stop: asyncio.Event) -> None:
        app = self._guarded(self._run_app())
        stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        await asyncio.wait([stopped, self._failure], return_when=asyncio.FIRST_COMPLETED)
        self._stopping = True
        await self.hand_over()
        failure = self._failure.result() if self._failure.done() else None
        with suppress(TimeoutError):
            async with asyncio.timeout(LEAVE_S):
                await asyncio.gather(self._learning.close(), self._app.stop())
        app.cancel()
        stopped.cancel()
        if failure:
            raise failure

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(first_of(error))

    def take_over(self, assigned: list[Partition]) -> None:
        if not self._stopping:
            self._end_shift()
            self._shift = self._guarded(self._run_shift(assigned))

    async def hand_over(self) -> None:
        """Finish the batch under way, and commit."""
        self._end_shift()
        async with self._working:
            pass

    def _end_shift(self) -> None:
        self._on_duty = None
        if self._shift and not self._shift.cancelling():
            self._shift.cancel()

    async def _run_shift(self, assigned: list[Partition]) -> None:
        async with self._working, asyncio.TaskGroup() as tasks:
            self._on_duty = []
            for topics, duty in self._duties.items():
                own = sorted(partition for partition in assigned if partition[0] in topics)
                if own or duty is self._learning:  # which may have others to close
                    self._on_duty.append(duty)
                    tasks.create_task(duty.run(own, self._groups[duty]))
            await self._announce(assigned)

    async def _announce(self, assigned: list[Partition]) -> None:
        while not self.is_ready:
            await asyncio.sleep(0.02)
        numbers = sorted(number for topic, number in assigned if topic == self._topics.ordered)
        routing = ", and routing" if len(numbers) < len(assigned) else ""
        log.info("Worker ready: partitions %s%s", numbers, routing)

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
