"""A pretrained network behind the model protocol."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row
from icsl_stream.models.large.backend import Backend, Question, Sheet
from icsl_stream.models.large.together import ask
from icsl_stream.models.protocol import Answers, Context, Queries

LONGEST_INTERVAL = 250
LIFETIME_WEIGHT = 250  # rows' worth that a class's lifetime share counts for in its current rate


class LargeModel:
    """A cached context cannot be extended, so fresh rows wait for the next refresh."""

    short_term_rows = 750
    long_term_rows = 250

    def __init__(self, name: str, backend: Backend, stream: str, *, corrects_rates: bool) -> None:
        self.name = self.state_format = name
        self._backend, self._stream, self._corrects_rates = backend, stream, corrects_rates
        self._cached: tuple[Context, Sheet] | None = None
        self._answered: Sheet | None = None

    def refresh_interval(self, revision: int) -> int:
        return min(LONGEST_INTERVAL, revision // 4 + 1)

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        self._cached = None

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        if self._cached is None or self._cached[0] is not context:
            self._cached = context, Sheet.of(context)
        sheet = self._cached[1]
        (reply,) = ask([(self._backend, Question(self._stream, sheet, queries.x, self._answered))])
        if isinstance(reply, ModelUnavailableError):
            raise reply
        self._answered = sheet
        scores = _at_true_rates(reply, context) if self._corrects_rates else reply
        return Answers(scores / scores.sum(1, keepdims=True), [b""] * len(scores))

    def forget(self) -> None:
        self._cached = self._answered = None
        self._backend.forget(self._stream)

    def state(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:
        """The context is all the state there is."""


def class_rates(context: Context) -> np.ndarray:
    """The classes' current shares of the stream."""
    lifetime = context.class_totals / context.class_totals.sum()
    recent = np.bincount(context.rows.y[context.long_rows :], minlength=len(lifetime))
    counts = recent + LIFETIME_WEIGHT * lifetime
    return counts / counts.sum()


def _at_true_rates(scores: np.ndarray, context: Context) -> np.ndarray:
    """The long-term rows are no fair sample: a balanced store overstates rare classes."""
    rates, counts = class_rates(context), np.bincount(context.rows.y, minlength=scores.shape[1])
    if context.long_rows:
        scores = scores * rates * counts.sum() / counts.clip(1)
    return np.where(counts, scores, rates / counts.sum())  # one that has left can still return
