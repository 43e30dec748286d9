"""A worker: starts and stops its duties as the group gives and takes partitions."""

import asyncio
import logging
import os
import socket
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any

from aiokafka.errors import KafkaConnectionError, KafkaError

from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.diagnosis import explain_failure
from icsl_stream.kafka.internal.summaries import read_summaries
from icsl_stream.kafka.topic_ids import TopicIds
from icsl_stream.worker.app import build_app
from icsl_stream.worker.consumer_loop import DRAIN_S, Assignment, Commits, ConsumerLoop
from icsl_stream.worker.metrics import ASSIGNMENTS
from icsl_stream.worker.processing.loop import ProcessingLoop
from icsl_stream.worker.routing.router import Router
from icsl_stream.worker.settings_in_force import SettingsWatch, admit

LEAVE_S = 2

log = logging.getLogger("icsl")


class Worker:
    """Make it inside the event loop that will run it. It stops at an error that is no setback."""

    def __init__(self, cluster: Cluster, *, accepts_changes: bool = False) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        changelogs = cluster.partitions(cluster.topics.changelog)
        summaries = read_summaries(cluster, [number for _, number in changelogs]).values()
        owner = admit(cluster, self.name, summaries, accepts_changes)
        TopicIds(cluster).restore(each for summary in summaries for each in summary.topic_ids)
        self.duties = self._router, self.learning = Router(cluster), ProcessingLoop(cluster, owner)
        self._settings_watch = SettingsWatch(cluster, owner)
        self._shifts: dict[ConsumerLoop, Assignment] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._settings, self._stopping = cluster.settings, False
        self._app, self._channels = build_app(cluster, self.duties, self)
        self._app.conf.broker_client_id = self.name  # by which `icsl status` lists it

    @property
    def is_ready(self) -> bool:
        return bool(self._shifts) and all(shift.is_ready for shift in self._shifts.values())

    @property
    def partitions(self) -> list[int]:
        shift = self._shifts.get(self.learning)
        return [number for _, number in shift.partitions] if shift else []

    @property
    def routed(self) -> list[Partition]:
        return shift.partitions if (shift := self._shifts.get(self._router)) else []

    async def run(self, stop: asyncio.Event) -> None:
        self._start(self._run_app())
        stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        await asyncio.wait([stopped, self._failure], return_when=asyncio.FIRST_COMPLETED)
        self._stopping = True
        await self.hand_over()
        failure = self._failure.result() if self._failure.done() else None
        closed = asyncio.wrap_future(self.learning.thread.submit(self.learning.close))
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(closed, self._app.stop()), LEAVE_S)
        for task in (*self._tasks, stopped):
            task.cancel()
        if failure:
            raise failure

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    def take_over(self, assigned: list[Partition]) -> None:
        self._end_shifts()
        if self._stopping:
            return
        ASSIGNMENTS.inc()
        for duty in self.duties:
            own = sorted(partition for partition in assigned if partition[0] in duty.topics)
            if own or duty is self.learning:  # which may have others to close
                self._shifts[duty] = Assignment(own, self._commit)
        self._start(self._begin(self._shifts))

    async def hand_over(self) -> None:
        """Let the duties finish their batches and commit. The journal fences one that is late."""
        self._end_shifts()
        idle = [duty.thread.submit(lambda: None) for duty in self.duties]
        await asyncio.wait(map(asyncio.wrap_future, idle), timeout=DRAIN_S)

    def _end_shifts(self) -> None:
        for shift in self._shifts.values():
            shift.end()
        self._shifts = {}

    async def _begin(self, shifts: dict[ConsumerLoop, Assignment]) -> None:
        for duty, shift in shifts.items():
            await self._channels[duty].put(shift)
        while self._shifts is shifts:
            if self.is_ready:
                routing = ", and routing" if self.routed else ""
                log.info("Worker ready: partitions %s%s", self.partitions, routing)
                if not self.routed:
                    ended = shifts[self.learning].ended
                    Thread(target=self._settings_watch.run, args=[ended], daemon=True).start()
                return
            await asyncio.sleep(0.02)

    def _commit(self, commits: Commits) -> Future[bool]:
        return asyncio.run_coroutine_threadsafe(self._app.commit_offsets(commits), self._loop)

    async def _run_app(self) -> None:
        try:
            await self._app.start()
            await self._app.wait_until_stopped()
            if not self._stopping:
                raise self._app.crash_reason or IcslError("the Faust app stopped by itself")
        except KafkaConnectionError:  # the broker has gone since the worker first looked
            raise IcslError(explain_failure(self._settings, [])) from None
        except KafkaError as error:
            raise IcslError(f"Kafka: {error}") from None

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(on_done)
