"""Answers a model worker's requests from its network, and counts them for Prometheus."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.model_worker.batcher import Batcher
from icsl_stream.model_worker.wire import MAX_QUERIES, Forget, Item, Outcome, Request
from icsl_stream.models.networks.backend import (
    ContextSnapshot,
    FreshRows,
    PredictReply,
    PredictRequest,
)
from icsl_stream.models.networks.runner import Runner

PREFIX = "icsl_model_"  # of the metrics' names

log = logging.getLogger("icsl")


class Metrics(Collector):
    """A model worker's Prometheus metrics."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(PREFIX + name, text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(PREFIX + name, text, buckets=buckets, registry=registry)

        self.requests = counter("requests", "Requests for predictions, by HTTP status", "status")
        self.received = counter("received_bytes", "The size of those requests")
        self.events = counter("events", "Events asked about", "outcome")
        self.lost = counter("lost_contexts", "Contexts that had to be asked for whole")
        self.batch_streams = histogram(
            "batch_streams", "Streams in a batch", buckets=(1, 2, 4, 8, 16, 32, 64)
        )
        self.batch_seconds = histogram(
            "batch_seconds", "A batch's time", buckets=(0.01, 0.1, 0.3, 1, 3, 10, 60)
        )

    def collect(self) -> Iterator[Metric]:
        counts = self._runner.counts
        contexts = self._runner.contexts
        yield CounterMetricFamily(PREFIX + "fits", "Contexts fitted", counts["fits"])
        yield CounterMetricFamily(
            PREFIX + "out_of_memory", "Batches shrunk", counts["out_of_memory"]
        )
        yield GaugeMetricFamily(PREFIX + "contexts", "Contexts cached", len(contexts))
        yield GaugeMetricFamily(PREFIX + "cache_bytes", "Their size", contexts.size_bytes)
        yield GaugeMetricFamily(PREFIX + "cache_budget_bytes", "Its limit", contexts.budget_bytes)


class RequestHandler:
    """Checks and decodes the bodies of requests, and has the network answer them in batches."""

    def __init__(self, runner: Runner, batch_wait_s: float) -> None:
        self.runner = runner
        self.metrics = Metrics(runner)
        self.batcher = Batcher(self._run, batch_wait_s)

    async def respond(self, body: bytes) -> bytes:
        """The response to a request for predictions. A bad request is a `ValueError`."""
        self.metrics.received.inc(len(body))
        read = await asyncio.to_thread(self._read, body)
        questions = [question for question in read if question]
        self.metrics.lost.inc(len(read) - len(questions))
        replies = iter(await self.batcher.ask(questions) if questions else [])
        lacking = Outcome(lacks_context=True)
        return pack([Outcome.of(next(replies)) if question else lacking for question in read])

    async def forget(self, body: bytes) -> bytes:
        """Drop all that is cached of the streams that the request names."""
        streams = unpack(body, Forget).streams

        def drop() -> None:
            for stream in streams:
                self.runner.forget(stream)

        await asyncio.shield(self.batcher.between_batches(drop))  # even if the client hangs up
        return b""

    async def drop_idle(self, idle_s: float) -> None:
        """Keep dropping the contexts that have not been used for `idle_s`.

        This bounds how long erased rows stay if the request to forget them never comes.
        """
        drop = partial(self.runner.contexts.drop_idle, idle_s)
        while True:
            await asyncio.sleep(await self.batcher.between_batches(drop))

    def _read(self, body: bytes) -> list[PredictRequest | None]:
        request = unpack(body, Request)
        if request.network != self.runner.name:
            raise ValueError(f"it serves {self.runner.name}, not {request.network!r}")
        if len({item.stream for item in request.items}) < len(request.items):
            raise ValueError("a stream comes twice")
        return [self._question(item) for item in request.items]

    def _question(self, item: Item) -> PredictRequest | None:
        """Rebuild the question from the item and the cache. None if the whole context is needed."""
        if item.x.dtype != np.float64 or item.x.ndim != 2 or not 0 < len(item.x) <= MAX_QUERIES:
            raise ValueError(f"expected 1 to {MAX_QUERIES} queries, as rows of float64")
        held = self.runner.contexts.peek(item.stream)
        change = item.change
        context = held.snapshot if held else None
        if change and not change.base:
            context = change.applied_to(None)
            if context.version != item.version:
                raise ValueError("a context does not match its version")
        elif change and context and context.version == change.base:
            context = change.applied_to(context)
        if not context or context.version != item.version:
            return None
        if not item.fresh:
            return PredictRequest(item.stream, context, item.x)
        base = held.fresh if held and item.fresh.base else None
        if item.fresh.base != (base.version if base else None):
            return None
        fresh = _checked_fresh(item.fresh.applied_to(base), item, context)
        return PredictRequest(item.stream, context, item.x, fresh=fresh)

    def _run(self, questions: list[PredictRequest]) -> list[PredictReply]:
        self.metrics.batch_streams.observe(len(questions))
        with self.metrics.batch_seconds.time():
            replies = self.runner.answer(questions)
        for question, reply in zip(questions, replies, strict=True):
            if failed := isinstance(reply, ModelUnavailableError):
                log.warning("Stream %r: %s", question.stream, reply)
            self.metrics.events.labels("failed" if failed else "answered").inc(len(question.x))
        return replies


def _checked_fresh(rows: ContextSnapshot, item: Item, context: ContextSnapshot) -> FreshRows:
    """The rows learned since the context was made, once they are seen to fit it."""
    if (rows.is_text, rows.class_names) != (context.is_text, context.class_names):
        raise ValueError("fresh rows do not have their context's columns and classes")
    visible = item.visible
    if visible is None or (visible.dtype, visible.shape) != (np.int64, (len(item.x),)):
        raise ValueError("expected a count of visible rows for each query, as int64")
    if not np.array_equal(visible, np.sort(visible).clip(0, len(rows.y))):
        raise ValueError("the counts of visible rows fall, or are out of range")
    return FreshRows(rows, visible)
