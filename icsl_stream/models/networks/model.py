"""Adapts a pretrained network to the engine's model protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakSet

import numpy as np

from icsl_stream.batching import wait_for
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row, Rows, take_columns
from icsl_stream.models.guarded import reported
from icsl_stream.models.networks.backend import (
    Backend,
    ContextSnapshot,
    FreshRows,
    PredictReply,
    PredictRequest,
)
from icsl_stream.models.networks.registry import APPENDING
from icsl_stream.models.protocol import Answers, Context, Queries

LONGEST_INTERVAL = 250  # labels between refreshes, each of which costs a fit of the network
LIFETIME_WEIGHT = 250  # in `class_rates`, the lifetime shares count as much as so many recent rows


_failed: WeakSet[Backend] = WeakSet()  # the backends whose first error has been logged


@dataclass(frozen=True)
class GuardedBackend:
    """Calls a backend for a batch of streams, and turns an unexpected error into replies.

    The call runs outside the streams, so their own error handling would not catch it.
    """

    backend: Backend

    def __call__(self, questions: list[PredictRequest]) -> list[PredictReply]:
        try:
            return self.backend.answer(questions)
        except Exception as error:
            cause = reported("A network", error, is_new=self.backend not in _failed)
            _failed.add(self.backend)
            return [ModelUnavailableError(cause) for _ in questions]


class NetworkModel:
    """A stream's model that predicts with a pretrained network.

    The network sees the context as of the last refresh. Rows learned since then wait for the next
    one, unless the network can append them to its cache. With `corrects_rates`, its probabilities
    are corrected for the memory's class balancing.
    """

    # The sizes in Lourenço et al., "In-context Learning of Evolving Data Streams with Tabular
    # Foundational Models".
    short_term_rows = 750
    long_term_rows = 250

    def __init__(self, name: str, backend: Backend, stream: str, *, corrects_rates: bool) -> None:
        self.name = self.state_format = name
        self._backend = backend
        self._stream = stream
        self._corrects_rates = corrects_rates
        self._appends = name in APPENDING
        self._cached: tuple[Context, ContextSnapshot] | None = None
        self._answered: PredictRequest | None = None

    def refresh_interval(self, revision: int) -> int:
        """Refreshes come sooner while the stream has few labels."""
        return min(LONGEST_INTERVAL, revision // 4 + 1)

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        self._cached = None

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        return self.predict_from(context, context, fresh, queries)

    def predict_from(
        self, older: Context, context: Context, fresh: Sequence[Row], queries: Queries
    ) -> Answers:
        """Predict with the network fitted to `older`, which may lack `context`'s newest rows."""
        if self._cached is None or self._cached[0] is not older:
            scales_itself = self._appends and self._corrects_rates and older.long_rows
            fair_rows = len(older.rows) - older.long_rows if scales_itself else 0
            self._cached = older, ContextSnapshot.of(older, fair_rows)
        snapshot = self._cached[1]
        last = self._answered
        question = PredictRequest(
            self._stream, snapshot, queries.x, last.snapshot if last else None
        )
        if self._appends:
            between = context.rows[context.rows.index.searchsorted(older.rows.index[-1] + 1) :]
            later = between + Rows.of(fresh[: queries.visible[-1]])
            visible = len(between) + queries.visible
            question = replace(question, fresh=_fresh_rows(snapshot, later, visible, last))
        (reply,) = wait_for([(GuardedBackend(self._backend), question)])
        if isinstance(reply, ModelUnavailableError):
            raise reply
        self._answered = replace(question, earlier=None)
        scores = _at_true_rates(reply, older, snapshot) if self._corrects_rates else reply
        return Answers(scores / scores.sum(1, keepdims=True), [b""] * len(scores))

    def forget(self) -> None:
        self._cached = self._answered = None
        self._backend.forget(self._stream)

    def track_record(self) -> bytes:
        return b""

    def amend(self, old_label: int, new_label: int) -> None:
        """It has no track record."""

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        self._cached = self._answered = None

    def state(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:
        """The context is all the state there is."""


def class_rates(context: Context) -> np.ndarray:
    """The classes' current shares: those in the short-term rows, smoothed by the lifetime's."""
    lifetime = context.class_totals / context.class_totals.sum()
    recent = np.bincount(context.rows.y[context.long_rows :], minlength=len(lifetime))
    counts = recent + LIFETIME_WEIGHT * lifetime
    return counts / counts.sum()


def _fresh_rows(
    snapshot: ContextSnapshot, rows: Rows, visible: np.ndarray, last: PredictRequest | None
) -> FreshRows | None:
    if not len(rows):
        return None
    x = take_columns(rows.x, np.arange(snapshot.x.shape[1]))
    earlier = last.fresh.rows if last and last.fresh and last.snapshot is snapshot else None
    return FreshRows(replace(snapshot, x=x, y=rows.y, fair_rows=0), visible, earlier)


def _at_true_rates(scores: np.ndarray, context: Context, snapshot: ContextSnapshot) -> np.ndarray:
    """Corrects probabilities [queries, classes] from the context's class shares to the stream's.

    The long-term store is balanced between classes, so a network that reads it overstates the rare
    ones. If the snapshot has `fair_rows`, the network has made this correction itself.
    """
    rates = class_rates(context)
    counts = np.bincount(context.rows.y, minlength=scores.shape[1])
    if context.long_rows and not snapshot.fair_rows:
        scores = scores * rates * counts.sum() / counts.clip(1)
    # A class with no row left in the context can still return, so it keeps a small probability.
    return np.where(counts, scores, rates / counts.sum())
