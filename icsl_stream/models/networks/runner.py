"""Runs a network in this process, on batches of questions."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.models.guarded import reported
from icsl_stream.models.networks.backend import Question, Reply, Sheet
from icsl_stream.models.networks.contexts import CachedContext, Contexts
from icsl_stream.models.networks.protocol import Appending, Network, Tail
from icsl_stream.models.networks.tables import TablePlan

LARGEST_BATCH = 64
REGROWTH = 1.01  # for each batch that goes well


class Runner:
    """A batch that fails is halved, until the one question at fault is found or memory suffices."""

    def __init__(self, name: str, network: Network, budget_bytes: int | None = None) -> None:
        self.name, self.network = name, network
        self.contexts = Contexts(budget_bytes or network.cache_bytes)
        self.counts: Counter[str] = Counter()
        self._batch_limit: float = LARGEST_BATCH
        self._most_cells, self._cell_bytes = 0, 0.0  # of the largest context fitted so far

    def answer(self, questions: Sequence[Question]) -> list[Reply]:
        # Those that are fitted go first, or fitting the others could push them out.
        queue = deque(sorted(questions, key=lambda question: not self.contexts.find(question)))
        replies: dict[Question, Reply] = {}
        while queue:
            batch = self._next_batch(queue)
            replies.update(zip(batch, self._attempt(batch), strict=True))
        return [replies[question] for question in questions]

    def forget(self, stream: str) -> None:
        self.contexts.drop(stream)

    def _next_batch(self, queue: deque[Question]) -> list[Question]:
        """As many as the budget holds at once: one, until a fit has shown what they take."""
        batch: list[Question] = []
        room = float(self.contexts.budget_bytes)
        while queue and len(batch) < int(self._batch_limit):
            room -= self._cell_bytes * _cells(queue[0].sheet)
            if batch and (room < 0 or not self._cell_bytes):
                break
            batch.append(queue.popleft())
        return batch

    def _attempt(self, batch: list[Question]) -> Sequence[Reply]:
        try:
            replies = self._predict(batch, self._fit(batch))
        except Exception as error:
            is_full = isinstance(error, MemoryError)
            is_new = not is_full and not self.counts["errors"]
            cause = f"{self.name} raised {reported(self.name, error, is_new=is_new)}"
            self.counts["out_of_memory" if is_full else "errors"] += 1
        else:
            self._batch_limit = min(LARGEST_BATCH, self._batch_limit * REGROWTH)
            return replies
        # Only now, since the error's traceback held the failed batch's tensors.
        if is_full:
            self._batch_limit = max(1, len(batch) // 2)
        if half := len(batch) // 2:
            return [*self._attempt(batch[:half]), *self._attempt(batch[half:])]
        return [self._with_less(batch[0], cause) if is_full else ModelUnavailableError(cause)]

    def _with_less(self, question: Question, cause: str) -> Reply:
        """Give up other streams' contexts, and then take fewer queries at a time."""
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

    def _fit(self, batch: list[Question]) -> list[CachedContext]:
        contexts, network = self.contexts, self.network
        found = {question: held for question in batch if (held := contexts.find(question))}
        if new := [question for question in batch if question not in found]:
            for question in new:
                contexts.drop(question.stream)
            cells = sum(_cells(question.sheet) for question in new)
            contexts.shrink_to(contexts.budget_bytes - self._cell_bytes * cells)
            plans = [TablePlan(q.sheet, network.max_classes, network.max_features) for q in new]
            tables = [table for plan in plans for table in plan.tables]
            fitted = iter(network.fit(tables) if tables else [])
            for question, plan in zip(new, plans, strict=True):
                found[question] = CachedContext(
                    question.sheet, plan, list(islice(fitted, len(plan.tables)))
                )
                self._keep(question.stream, found[question])
            self.counts["fits"] += len(new)
        return [found[question] for question in batch]

    def _keep(self, stream: str, held: CachedContext) -> None:
        self.contexts.keep(stream, held)
        if held.fitted and (cells := _cells(held.sheet)) >= self._most_cells:
            self._most_cells, self._cell_bytes = cells, held.size_bytes / cells

    def _predict(self, batch: list[Question], contexts: list[CachedContext]) -> list[np.ndarray]:
        asked, network = list(zip(batch, contexts, strict=True)), self.network
        fitted, queries, tails = [], [], []
        for question, held in asked:
            x, tables = held.plan.layout.arrange(question.x), len(held.fitted)
            fitted += held.fitted
            queries += [x] * tables
            tails += held.plan.tails(question.fresh) if question.fresh else [Tail.none(x)] * tables
        if isinstance(network, Appending):
            answers = iter(network.predict_after(fitted, tails, queries) if fitted else [])
            for question, held in asked:  # they may have grown
                fresh = question.fresh.rows if question.fresh else None
                self.contexts.keep(question.stream, replace(held, fresh=fresh))
        else:
            answers = iter(network.predict(fitted, queries) if fitted else [])
        return [held.plan.combine(len(question.x), answers) for question, held in asked]


def _cells(sheet: Sheet) -> int:
    """What a fitted context's size roughly follows."""
    return sheet.x.size + sheet.y.size
