"""Turns a request into questions for the runner, and its replies into a response."""

import asyncio
import logging
from functools import partial

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.large.backend import Fresh, Question, Reply, Sheet
from icsl_stream.models.large.runner import Runner
from icsl_stream.serving.batcher import Batcher
from icsl_stream.serving.metrics import Metrics
from icsl_stream.serving.wire import MAX_QUERIES, Forget, Item, Outcome, Request

log = logging.getLogger("icsl")


class RequestHandler:
    def __init__(self, runner: Runner, batch_wait_s: float) -> None:
        self.runner, self.metrics = runner, Metrics(runner)
        self.batcher = Batcher(self._run, batch_wait_s)

    async def respond(self, body: bytes) -> bytes:
        """A bad request is a `ValueError`."""
        self.metrics.received.inc(len(body))
        read = await asyncio.to_thread(self._read, body)
        questions = [question for question in read if question]
        self.metrics.lost.inc(len(read) - len(questions))
        replies = iter(await self.batcher.ask(questions) if questions else [])
        lacking = Outcome(lacks_context=True)
        return pack([Outcome.of(next(replies)) if question else lacking for question in read])

    async def forget(self, body: bytes) -> bytes:
        streams = unpack(body, Forget).streams

        def drop() -> None:
            for stream in streams:
                self.runner.forget(stream)

        await asyncio.shield(self.batcher.between_batches(drop))  # even if the client hangs up
        return b""

    async def drop_idle(self, idle_s: float) -> None:
        """Runs for ever. It bounds how long rows stay if the request to forget them never comes."""
        drop = partial(self.runner.contexts.drop_idle, idle_s)
        while True:
            await asyncio.sleep(await self.batcher.between_batches(drop))

    def _read(self, body: bytes) -> list[Question | None]:
        request = unpack(body, Request)
        if request.network != self.runner.name:
            raise ValueError(f"it serves {self.runner.name}, not {request.network!r}")
        if len({item.stream for item in request.items}) < len(request.items):
            raise ValueError("a stream comes twice")
        return [self._question(item) for item in request.items]

    def _question(self, item: Item) -> Question | None:
        """None if the context has to be sent whole."""
        if item.x.dtype != np.float64 or item.x.ndim != 2 or not 0 < len(item.x) <= MAX_QUERIES:
            raise ValueError(f"expected 1 to {MAX_QUERIES} queries, as rows of float64")
        held, change = self.runner.contexts.peek(item.stream), item.change
        sheet = held.sheet if held else None
        if change and not change.base:
            sheet = change.applied_to(None)
            if sheet.version != item.version:
                raise ValueError("a context does not match its version")
        elif change and sheet and sheet.version == change.base:
            sheet = change.applied_to(sheet)
        if not sheet or sheet.version != item.version:
            return None
        if not item.fresh:
            return Question(item.stream, sheet, item.x)
        base = held.fresh if held and item.fresh.base else None
        if item.fresh.base != (base.version if base else None):
            return None
        fresh = _checked_fresh(item.fresh.applied_to(base), item, sheet)
        return Question(item.stream, sheet, item.x, fresh=fresh)

    def _run(self, questions: list[Question]) -> list[Reply]:
        self.metrics.batch_streams.observe(len(questions))
        with self.metrics.batch_seconds.time():
            replies = self.runner.answer(questions)
        for question, reply in zip(questions, replies, strict=True):
            if failed := isinstance(reply, ModelUnavailableError):
                log.warning("Stream %r: %s", question.stream, reply)
            self.metrics.events.labels("failed" if failed else "answered").inc(len(question.x))
        return replies


def _checked_fresh(rows: Sheet, item: Item, sheet: Sheet) -> Fresh:
    if (rows.is_text, rows.class_names) != (sheet.is_text, sheet.class_names):
        raise ValueError("fresh rows do not have their context's columns and classes")
    visible = item.visible
    if visible is None or (visible.dtype, visible.shape) != (np.int64, (len(item.x),)):
        raise ValueError("expected a count of visible rows for each query, as int64")
    if not np.array_equal(visible, np.sort(visible).clip(0, len(rows.y))):
        raise ValueError("the counts of visible rows fall, or are out of range")
    return Fresh(rows, visible)
