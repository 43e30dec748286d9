"""Lets many jobs wait at once, so that their requests can be served in one batch.

The engine runs each stream as such a job, and a stream that asks a network waits for its reply.
Each job runs in a greenlet until it waits. Nothing runs in parallel, so no locks are needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

MOST_WAITING = 64  # requests in a batch, since each waiting stream stays in RAM

T = TypeVar("T")
Serve = Callable[[list[Any]], list[Any]]  # gives a reply for each request
Requests = list[tuple[Serve, Any]]


class _Job(greenlet):
    """A greenlet of `run_batched`, as opposed to any other in the process."""


def run_batched(handle: Callable[[T], object], items: Iterable[T]) -> None:
    """Handle each item, going on to the next while one waits. Calls can be nested."""
    left, is_last, batches = iter(items), False, 0
    waiting: list[tuple[_Job, Requests]] = []

    def work() -> None:
        nonlocal is_last
        began = batches
        for item in left:
            handle(item)
            if batches > began:  # it has waited, and others may have taken up the room
                return
        is_last = True

    def resume(job: _Job, *replies: list[Any]) -> None:
        asked = job.switch(*replies)
        if not job.dead:
            waiting.append((job, asked))

    while waiting or not is_last:
        while not is_last and sum(len(asked) for _, asked in waiting) < MOST_WAITING:
            resume(_Job(work))
        if waiting:
            served, waiting, batches = waiting, [], batches + 1
            replies = iter(wait_for([each for _, asked in served for each in asked]))
            for job, asked in served:
                resume(job, list(islice(replies, len(asked))))


def wait_for(requests: Requests) -> list[Any]:
    """The replies. Within `run_batched`, requests with an equal `Serve` share one call of it."""
    if isinstance(job := getcurrent(), _Job) and job.parent is not None:
        return job.parent.switch(requests)
    batches: dict[Serve, list[Any]] = defaultdict(list)
    for serve, request in requests:
        batches[serve].append(request)
    replies = {serve: iter(serve(batch)) for serve, batch in batches.items()}
    return [next(replies[serve]) for serve, _ in requests]
