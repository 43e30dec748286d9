"""Lets many jobs wait at once, so that their requests can be served in one batch.

The engine runs each stream as such a job, and a stream that asks a network waits for its reply.
Each job runs in a greenlet (a coroutine that needs no `async`) until it waits. Nothing runs in
parallel, so no locks are needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

MAX_WAITING = 64  # requests in a batch, since each waiting stream stays in RAM

T = TypeVar("T")
Serve = Callable[[list[Any]], list[Any]]  # gives a reply for each request
Requests = list[tuple[Serve, Any]]


class _Job(greenlet):
    """A greenlet of `run_batched`, as opposed to any other in the process."""


def run_batched(handle: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `handle` on each item, going on to the next whenever one calls `wait_for`.

    Once all items wait, or `MAX_WAITING` requests do, the requests are served together. Calls can
    be nested, and then share their batches.
    """
    left = iter(items)
    is_exhausted = False
    batches = 0
    waiting: list[tuple[_Job, Requests]] = []

    def work() -> None:
        nonlocal is_exhausted
        began = batches
        for item in left:
            handle(item)
            if batches > began:  # it has waited, and other jobs may have filled the next batch
                return
        is_exhausted = True

    def resume(job: _Job, *replies: list[Any]) -> None:
        asked = job.switch(*replies)
        if not job.dead:
            waiting.append((job, asked))

    while waiting or not is_exhausted:
        while not is_exhausted and sum(len(asked) for _, asked in waiting) < MAX_WAITING:
            resume(_Job(work))
        if waiting:
            served = waiting
            waiting = []
            batches += 1
            replies = iter(wait_for([each for _, asked in served for each in asked]))
            for job, asked in served:
                resume(job, list(islice(replies, len(asked))))


def wait_for(requests: Requests) -> list[Any]:
    """Return the reply to each request, given as a pair of a `Serve` function and its argument.

    Within `run_batched`, the requests of all jobs that have an equal function share one call of it.
    """
    if isinstance(job := getcurrent(), _Job) and job.parent is not None:
        return job.parent.switch(requests)
    batches: dict[Serve, list[Any]] = defaultdict(list)
    for serve, request in requests:
        batches[serve].append(request)
    replies = {serve: iter(serve(batch)) for serve, batch in batches.items()}
    return [next(replies[serve]) for serve, _ in requests]
