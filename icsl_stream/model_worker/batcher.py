"""Dynamic batching: gathers the questions of many requests into one call of the network."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from icsl_stream.models.networks.backend import PredictReply, PredictRequest
from icsl_stream.models.networks.runner import LARGEST_BATCH

T = TypeVar("T")
PendingRequest = tuple[Sequence[PredictRequest], asyncio.Future[list[PredictReply]]]


class Batcher:
    """A queue of requests, which `run` answers in batches, one batch at a time.

    A batch starts when it is full, or `wait_s` after its first request came.
    """

    def __init__(
        self, answer: Callable[[list[PredictRequest]], list[PredictReply]], wait_s: float
    ) -> None:
        self._answer = answer
        self._wait_s = wait_s
        self._queue: asyncio.Queue[tuple[float, PendingRequest]] = asyncio.Queue()
        self._running = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1)  # CUDA's libraries keep their plans by thread

    async def ask(self, questions: Sequence[PredictRequest]) -> list[PredictReply]:
        """Wait for the replies. If this is cancelled before its turn, the questions are dropped."""
        loop = asyncio.get_running_loop()
        replies: asyncio.Future[list[PredictReply]] = loop.create_future()
        self._queue.put_nowait((loop.time() + self._wait_s, (questions, replies)))
        return await replies

    async def between_batches(self, action: Callable[[], T]) -> T:
        """Call `action` while no batch runs, once the questions already waiting are answered."""
        await self.ask([])
        async with self._running:
            return action()

    async def run(self) -> None:
        while True:
            await self._run_batch()

    async def _run_batch(self) -> None:
        batch = [(own, future) for own, future in await self._gather() if not future.done()]
        questions = [question for own, _ in batch for question in own]
        async with self._running:
            replies = iter(await self._replies(questions) if questions else [])
        for own, future in batch:
            share = list(islice(replies, len(own)))
            if not future.done():
                future.set_result(share)

    def _replies(self, questions: list[PredictRequest]) -> asyncio.Future[list[PredictReply]]:
        return asyncio.wrap_future(self._thread.submit(self._answer, questions))

    async def _gather(self) -> list[PendingRequest]:
        deadline, first = await self._queue.get()
        batch = [first]
        try:
            async with asyncio.timeout_at(deadline):
                while sum(len(questions) for questions, _ in batch) < LARGEST_BATCH:
                    batch.append((await self._queue.get())[1])
        except TimeoutError:
            pass
        return batch
