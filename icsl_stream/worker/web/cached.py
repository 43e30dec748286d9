"""Slow questions to Kafka, asked only when someone wants the answer."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from time import monotonic
from typing import Generic, TypeVar

from confluent_kafka import KafkaException

from icsl_stream.errors import IcslError

T = TypeVar("T")


class Cached(Generic[T]):
    """However many ask, one thread at most is reading, and it rests as long as it has worked."""

    def __init__(self, read: Callable[[], T], fresh_s: float) -> None:
        self.value: T | None = None  # the latest answer
        self.problem = ""  # why the last attempt failed, if it did
        self._read, self._fresh_s = read, fresh_s
        self._due = 0.0
        self._attempt: asyncio.Future[bool] | None = None

    async def refresh(self, patience_s: float) -> bool:
        """Returns whether `value` is fresh. The reading goes on past `patience_s`."""
        if self._attempt is None or (self._attempt.done() and monotonic() > self._due):
            ended: Future[bool] = Future()
            self._attempt = asyncio.wrap_future(ended)
            # A daemon, since a worker must not wait for a lost broker in order to exit.
            Thread(target=self._run, args=[ended], daemon=True).start()
        done, _ = await asyncio.wait([self._attempt], timeout=patience_s)
        return any(attempt.result() for attempt in done)

    def _run(self, ended: Future[bool]) -> None:
        began = monotonic()
        try:
            self.value, self.problem = self._read(), ""
        except IcslError as error:
            self.problem = str(error)
        except KafkaException as error:
            self.problem = f"Kafka: {error.args[0].str()}"
        except Exception as error:
            ended.set_exception(error)
            return
        self._due = monotonic() + max(self._fresh_s, min(10, monotonic() - began))
        ended.set_result(not self.problem)
