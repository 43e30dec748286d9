"""Lets many streams wait for a network at once, so that it gets their questions in one batch.

Each runs in a greenlet until it asks. Nothing runs in parallel, so the engine needs no locks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar
from weakref import WeakSet

from greenlet import getcurrent, greenlet

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.models.faults import reported
from icsl_stream.models.large.backend import Backend, Question, Reply

MOST_WAITING = 64

T = TypeVar("T")
Asked = list[tuple[Backend, Question]]

_failed: WeakSet[Backend] = WeakSet()


class _Job(greenlet):
    pass


def together(handle: Callable[[T], object], items: Iterable[T]) -> None:
    """Handle each item, going on to the next while one waits. Calls can be nested."""
    left, is_last, batches = iter(items), False, 0
    waiting: list[tuple[_Job, Asked]] = []

    def work() -> None:
        nonlocal is_last
        began = batches
        for item in left:
            handle(item)
            if batches > began:  # it has waited, and others may have taken up the room
                return
        is_last = True

    def resume(job: _Job, *replies: list[Reply]) -> None:
        asked = job.switch(*replies)
        if not job.dead:
            waiting.append((job, asked))

    while waiting or not is_last:
        while not is_last and sum(len(asked) for _, asked in waiting) < MOST_WAITING:
            resume(_Job(work))
        if waiting:
            served, waiting, batches = waiting, [], batches + 1
            replies = iter(ask([each for _, asked in served for each in asked]))
            for job, asked in served:
                resume(job, list(islice(replies, len(asked))))


def ask(asked: Asked) -> list[Reply]:
    if isinstance(job := getcurrent(), _Job) and job.parent is not None:
        return job.parent.switch(asked)
    by_backend: dict[Backend, list[Question]] = defaultdict(list)
    for backend, question in asked:
        by_backend[backend].append(question)
    replies = {backend: iter(_answer(backend, own)) for backend, own in by_backend.items()}
    return [next(replies[backend]) for backend, _ in asked]


def _answer(backend: Backend, questions: list[Question]) -> list[Reply]:
    """This runs outside the streams, whose own guards would not catch an error."""
    try:
        return backend.answer(questions)
    except Exception as error:
        cause = reported("A network", error, is_new=backend not in _failed)
        _failed.add(backend)
        return [ModelUnavailableError(cause) for _ in questions]
