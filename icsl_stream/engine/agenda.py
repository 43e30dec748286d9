"""When the passing of time gives each stream something to do."""

from math import inf

from icsl_stream.engine.head import Head
from icsl_stream.settings import StreamSettings


class Deadlines:
    """Per stream, the last moment at which nothing is due."""

    def __init__(self) -> None:
        self.until_ms: dict[str, float] = {}
        self.passed: set[str] = set()

    def plan(self, stream: str, until_ms: float, now_ms: int) -> None:
        self.until_ms[stream] = until_ms
        (self.passed.add if until_ms < now_ms else self.passed.discard)(stream)

    def advance(self, now_ms: int) -> None:
        self.passed.update(name for name, until_ms in self.until_ms.items() if until_ms < now_ms)


class Agenda:
    """Ids expire after `label_wait`, and events ripen after `default_after`."""

    def __init__(self) -> None:
        self.expiry, self.ripening = Deadlines(), Deadlines()

    def plan(self, head: Head, settings: StreamSettings, tick_ms: int) -> None:
        queue, now_ms = head.queue, max(head.clock_ms, tick_ms)
        self.expiry.plan(head.stream, _after(queue.oldest_ms, settings.label_wait_ms), now_ms)
        ripens = settings.default_after or queue.unripe
        oldest_ms = (queue.unripe or queue).oldest_ms if ripens else None
        self.ripening.plan(head.stream, _after(oldest_ms, settings.default_after_ms - 1), now_ms)

    def advance(self, now_ms: int) -> None:
        self.expiry.advance(now_ms)
        self.ripening.advance(now_ms)


def _after(since_ms: int | None, wait_ms: int) -> float:
    return inf if since_ms is None else since_ms + wait_ms
