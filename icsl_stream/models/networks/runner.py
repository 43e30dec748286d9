"""Runs a network in this process, for batches of requests from many streams."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.models.guarded import reported
from icsl_stream.models.networks.backend import ContextSnapshot, PredictReply, PredictRequest
from icsl_stream.models.networks.contexts import CachedContext, ContextCache
from icsl_stream.models.networks.protocol import Appending, Network, Tail
from icsl_stream.models.networks.tables import TablePlan

LARGEST_BATCH = 64  # requests
BATCH_GROWTH = 1.01  # after running out of memory, the batch limit grows by this with each success


class Runner:
    """A backend that fits and caches each stream's context, and predicts in batches.

    A batch that fails is halved until it fits in memory, or until the one request at fault is
    found. So one stream's failure leaves the others answered.
    """

    def __init__(self, name: str, network: Network, budget_bytes: int | None = None) -> None:
        self.name = name
        self.network = network
        self.contexts = ContextCache(budget_bytes or network.cache_bytes)
        self.counts: Counter[str] = Counter()
        self._batch_limit: float = LARGEST_BATCH
        # The cells of the largest context so far, and the bytes that its fit took for each.
        self._most_cells = 0
        self._cell_bytes = 0.0

    def answer(self, questions: Sequence[PredictRequest]) -> list[PredictReply]:
        # Requests with a cached context go first, since fitting the others could evict it.
        queue = deque(sorted(questions, key=lambda question: not self.contexts.find(question)))
        replies: dict[PredictRequest, PredictReply] = {}
        while queue:
            batch = self._next_batch(queue)
            replies.update(zip(batch, self._attempt(batch), strict=True))
        return [replies[question] for question in questions]

    def forget(self, stream: str) -> None:
        self.contexts.drop(stream)

    def _next_batch(self, queue: deque[PredictRequest]) -> list[PredictRequest]:
        """As many requests as the cache holds at once, or one until a fit has shown their size."""
        batch: list[PredictRequest] = []
        room = float(self.contexts.budget_bytes)
        while queue and len(batch) < int(self._batch_limit):
            room -= self._cell_bytes * _cells(queue[0].snapshot)
            if batch and (room < 0 or not self._cell_bytes):
                break
            batch.append(queue.popleft())
        return batch

    def _attempt(self, batch: list[PredictRequest]) -> Sequence[PredictReply]:
        """Answer the batch, or if that fails, each half of it."""
        try:
            replies = self._predict(batch, self._fit(batch))
        except Exception as error:
            is_out_of_memory = isinstance(error, MemoryError)
            is_new = not is_out_of_memory and not self.counts["errors"]
            cause = f"{self.name} raised {reported(self.name, error, is_new=is_new)}"
            self.counts["out_of_memory" if is_out_of_memory else "errors"] += 1
        else:
            self._batch_limit = min(LARGEST_BATCH, self._batch_limit * BATCH_GROWTH)
            return replies
        # The retry is outside the `except`, whose traceback keeps the failed batch's tensors alive.
        if is_out_of_memory:
            self._batch_limit = max(1, len(batch) // 2)
        if half := len(batch) // 2:
            return [*self._attempt(batch[:half]), *self._attempt(batch[half:])]
        return [
            self._retry_with_less_memory(batch[0], cause)
            if is_out_of_memory
            else ModelUnavailableError(cause)
        ]

    def _retry_with_less_memory(self, question: PredictRequest, cause: str) -> PredictReply:
        """Retry one request that ran out of memory.

        First other streams' contexts are evicted, and then the request's queries are halved.
        """
        own = self.contexts.find(question)
        own_bytes = own.size_bytes if own else 0
        if others := self.contexts.size_bytes - own_bytes:
            self.contexts.shrink_to(own_bytes + others // 2)
            return self._attempt([question])[0]
        if not own or not (half := len(question.x) // 2):
            return ModelUnavailableError(cause)
        parts = []
        for queries in slice(half), slice(half, None):
            (part,) = self._attempt([question.part(queries)])
            if isinstance(part, ModelUnavailableError):
                return part
            parts.append(part)
        return np.concatenate(parts)

    def _fit(self, batch: list[PredictRequest]) -> list[CachedContext]:
        """The fitted context of each request, from the cache or newly fitted."""
        contexts = self.contexts
        network = self.network
        found = {question: cached for question in batch if (cached := contexts.find(question))}
        if new := [question for question in batch if question not in found]:
            for question in new:
                contexts.drop(question.stream)
            cells = sum(_cells(question.snapshot) for question in new)
            contexts.shrink_to(contexts.budget_bytes - self._cell_bytes * cells)
            plans = [TablePlan(q.snapshot, network.max_classes, network.max_features) for q in new]
            tables = [table for plan in plans for table in plan.tables]
            fitted = iter(network.fit(tables) if tables else [])
            for question, plan in zip(new, plans, strict=True):
                found[question] = CachedContext(
                    question.snapshot, plan, list(islice(fitted, len(plan.tables)))
                )
                self._keep(question.stream, found[question])
            self.counts["fits"] += len(new)
        return [found[question] for question in batch]

    def _keep(self, stream: str, cached: CachedContext) -> None:
        self.contexts.keep(stream, cached)
        if cached.fitted and (cells := _cells(cached.snapshot)) >= self._most_cells:
            self._most_cells = cells
            self._cell_bytes = cached.size_bytes / cells

    def _predict(
        self, batch: list[PredictRequest], contexts: list[CachedContext]
    ) -> list[np.ndarray]:
        asked = list(zip(batch, contexts, strict=True))
        network = self.network
        fitted = []
        queries = []
        tails = []
        for question, cached in asked:
            x = cached.plan.layout.arrange(question.x)
            tables = len(cached.fitted)
            fitted += cached.fitted
            queries += [x] * tables
            tails += (
                cached.plan.tails(question.fresh) if question.fresh else [Tail.none(x)] * tables
            )
        if isinstance(network, Appending):
            answers = iter(network.predict_after(fitted, tails, queries) if fitted else [])
            for question, cached in asked:  # they may have grown
                fresh = question.fresh.rows if question.fresh else None
                self.contexts.keep(question.stream, replace(cached, fresh=fresh))
        else:
            answers = iter(network.predict(fitted, queries) if fitted else [])
        return [cached.plan.combine(len(question.x), answers) for question, cached in asked]


def _cells(snapshot: ContextSnapshot) -> int:
    """The number of values in a snapshot, to which the size of its fit is roughly proportional."""
    return snapshot.x.size + snapshot.y.size
