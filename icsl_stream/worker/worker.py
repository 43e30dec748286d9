"""The worker, which starts and stops its consumer loops as the group gives and takes partitions."""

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
from icsl_stream.worker.settings_in_force import SettingsMonitor, admit_worker

LEAVE_S = 2  # how long a stopping worker waits to close its tables and leave the group

log = logging.getLogger("icsl")


class Worker:
    """One member of a deployment: a Faust app with a router and a processing loop.

    Make it inside the event loop that will run it. It stops at any error that is not retriable.
    """

    def __init__(self, cluster: Cluster, *, accepts_changes: bool = False) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        changelogs = cluster.partitions(cluster.topics.changelog)
        summaries = read_summaries(cluster, [number for _, number in changelogs]).values()
        owner = admit_worker(cluster, self.name, summaries, accepts_changes)
        TopicIds(cluster).restore(each for summary in summaries for each in summary.topic_ids)
        self._router = Router(cluster)
        self.processing = ProcessingLoop(cluster, owner)
        self.loops = self._router, self.processing
        self._settings_monitor = SettingsMonitor(cluster, owner)
        self._assignments: dict[ConsumerLoop, Assignment] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._event_loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._settings = cluster.settings
        self._stopping = False
        self._app, self._channels = build_app(cluster, self.loops, self)
        self._app.conf.broker_client_id = self.name  # by which `icsl status` lists it

    @property
    def is_ready(self) -> bool:
        """Whether it has been assigned partitions, and all its loops have recovered theirs."""
        assignments = self._assignments.values()
        return bool(assignments) and all(each.is_ready for each in assignments)

    @property
    def partitions(self) -> list[int]:
        """The numbers of its partitions of the ordered topic."""
        assignment = self._assignments.get(self.processing)
        return [number for _, number in assignment.partitions] if assignment else []

    @property
    def routed(self) -> list[Partition]:
        """The input partitions that it reads: none, unless it is the worker that routes."""
        return assignment.partitions if (assignment := self._assignments.get(self._router)) else []

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set or an error ends it. The error is raised after cleaning up."""
        self._start_task(self._run_app())
        stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        await asyncio.wait([stopped, self._failure], return_when=asyncio.FIRST_COMPLETED)
        self._stopping = True
        await self.finish_assignments()
        failure = self._failure.result() if self._failure.done() else None
        closed = asyncio.wrap_future(self.processing.thread.submit(self.processing.close))
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(closed, self._app.stop()), LEAVE_S)
        for task in (*self._tasks, stopped):
            task.cancel()
        if failure:
            raise failure

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    def start_assignments(self, assigned: list[Partition]) -> None:
        """Give each loop its share of the partitions that the group has assigned."""
        self._end_assignments()
        if self._stopping:
            return
        ASSIGNMENTS.inc()
        for loop in self.loops:
            own = sorted(partition for partition in assigned if partition[0] in loop.topics)
            # The processing loop runs even with no partitions, to close those that it has lost.
            if own or loop is self.processing:
                self._assignments[loop] = Assignment(own, self._commit)
        self._start_task(self._run_assignments(self._assignments))

    async def finish_assignments(self) -> None:
        """Let the loops finish their batches and commit, for up to `DRAIN_S`.

        A loop that is later than that does no harm: the journal refuses its batch if the
        partition's new owner has written first.
        """
        self._end_assignments()
        idle = [loop.thread.submit(lambda: None) for loop in self.loops]
        await asyncio.wait(map(asyncio.wrap_future, idle), timeout=DRAIN_S)

    def _end_assignments(self) -> None:
        for assignment in self._assignments.values():
            assignment.end()
        self._assignments = {}

    async def _run_assignments(self, assignments: dict[ConsumerLoop, Assignment]) -> None:
        """Pass the assignments to the agents, and log once all loops are ready."""
        for loop, assignment in assignments.items():
            await self._channels[loop].put(assignment)
        while self._assignments is assignments:
            if self.is_ready:
                routing = ", and routing" if self.routed else ""
                log.info("Worker ready: partitions %s%s", self.partitions, routing)
                if not self.routed:
                    ended = assignments[self.processing].ended
                    Thread(target=self._settings_monitor.run, args=[ended], daemon=True).start()
                return
            await asyncio.sleep(0.02)

    def _commit(self, commits: Commits) -> Future[bool]:
        return asyncio.run_coroutine_threadsafe(self._app.commit_offsets(commits), self._event_loop)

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

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a task whose error stops the worker."""

        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(on_done)
