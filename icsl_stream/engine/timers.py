"""When the passing of time gives each stream something to do."""

from math import inf

from icsl_stream.engine.state.stream_state import StreamState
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


class StreamTimers:
    """Knows which streams a tick must wake, without loading them: ids expire after `label_wait`,
    and events ripen after `default_after`."""

    def __init__(self) -> None:
        self.expiry = Deadlines()
        self.ripening = Deadlines()

    def plan(self, state: StreamState, settings: StreamSettings, tick_ms: int) -> None:
        oldest_ms = state.queue.oldest_ms
        expires_ms = inf if oldest_ms is None else oldest_ms + settings.label_wait_ms
        self.expiry.plan(state.stream, expires_ms, max(state.clock_ms, tick_ms))
        if state.ripening and settings.default_after:
            ripens_ms = state.ripening.idle_until_ms(settings.default_after_ms)
        else:  # there is work only if the setting has just come or gone
            ripens_ms = (
                -inf if state.ripening or (settings.default_after and state.queue.size) else inf
            )
        self.ripening.plan(state.stream, ripens_ms, tick_ms)

    def advance(self, now_ms: int) -> None:
        self.expiry.advance(now_ms)
        self.ripening.advance(now_ms)

    def remove(self, stream: str) -> None:
        for deadlines in self.expiry, self.ripening:
            del deadlines.until_ms[stream]
            deadlines.passed.discard(stream)
