"""What one partition has to tell: its streams' scores, its predictions, and its lag."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from icsl_stream.engine.engine import Step
from icsl_stream.engine.scoreboard import stored_scores
from icsl_stream.engine.store import Store
from icsl_stream.scores.counts import Counts
from icsl_stream.service.monitor.counters import PREDICTIONS

HISTORY_HEADER = "history"


class Reporter:
    def __init__(self) -> None:
        self.unpublished: dict[str, Counts] = {}
        self.removed: list[str] = []  # streams that the metrics have yet to drop
        self._undone: deque[tuple[int, int]] = deque()  # envelopes: offset, time of routing

    def note(self, step: Step) -> None:
        self.unpublished |= step.counts
        for stream in step.removed:
            self.unpublished.pop(stream, None)
        self.removed += step.removed
        for status, count in Counter([each.status for each in step.outputs.predictions]).items():
            PREDICTIONS.labels(status).inc(count)

    def came(self, offset: int, time_ms: int) -> None:
        self._undone.append((offset, time_ms))

    def oldest_ms(self, done_before: int) -> int | None:
        """When the first envelope that is not done was routed."""
        undone = self._undone
        while undone and undone[0][0] < done_before:
            undone.popleft()
        return undone[0][1] if undone else None

    def take_scores(self, store: Store) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Each with its stream's packed history. `store` must hold the changes of every step."""
        counts, self.unpublished = self.unpublished, {}
        for stream, own in counts.items():
            rolling, history = stored_scores(store, stream)
            yield {"stream": stream} | own.summary() | rolling.summary(), history
