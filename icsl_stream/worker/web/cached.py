"""A cache for slow readings from Kafka, which are made only when a request needs them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from time import monotonic
from typing import Generic, TypeVar

from confluent_kafka import KafkaException

from icsl_stream.errors import IcslError

T = TypeVar("T")

MAX_PAUSE_S = 10  # after a slow reading, before the next one


class Cached(Generic[T]):
    """The latest result of a blocking function, which is refreshed in a thread on demand.

    However many requests ask, at most one thread is reading. A result stays fresh for `fresh_s`, or
    for as long as its reading took if that is longer.
    """

    def __init__(self, read: Callable[[], T], fresh_s: float) -> None:
        self.value: T | None = None  # the latest answer
        self.problem = ""  # why the last attempt failed, if it did
        self._read = read
        self._fresh_s = fresh_s
        self._due = 0.0
        self._attempt: asyncio.Future[bool] | None = None

    async def refresh(self, timeout_s: float) -> bool:
        """Read if that is due, wait up to `timeout_s`, and return whether `value` is fresh.

        A reading that takes longer goes on in the background.
        """
        if self._attempt is None or (self._attempt.done() and monotonic() > self._due):
            ended: Future[bool] = Future()
            self._attempt = asyncio.wrap_future(ended)
            # A daemon, since a worker must not wait for a lost broker in order to exit.
            Thread(target=self._run, args=[ended], daemon=True).start()
        done, _ = await asyncio.wait([self._attempt], timeout=timeout_s)
        return any(attempt.result() for attempt in done)

    def _run(self, ended: Future[bool]) -> None:
        began = monotonic()
        try:
            self.value = self._read()
            self.problem = ""
        except IcslError as error:
            self.problem = str(error)
        except KafkaException as error:
            self.problem = f"Kafka: {error.args[0].str()}"
        except Exception as error:
            ended.set_exception(error)
            return
        self._due = monotonic() + max(self._fresh_s, min(MAX_PAUSE_S, monotonic() - began))
        ended.set_result(not self.problem)
