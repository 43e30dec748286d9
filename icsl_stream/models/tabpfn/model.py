"""TabPFN behind the model protocol."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from icsl_stream.memory.rows import Row
from icsl_stream.models.protocol import Answers, Context, Queries
from icsl_stream.models.tabpfn.table import Layout, Table

LONGEST_INTERVAL = 250
LIFETIME_WEIGHT = 250  # rows' worth that a class's lifetime share counts for in its current rate


class Backend(Protocol):
    """Runs the network, in this process or in the model worker."""

    def predict(self, stream: str, digest: bytes, table: Table, queries: np.ndarray) -> np.ndarray:
        """Probabilities, [queries, the table's classes]. `digest` names the table in a cache."""


class TabPFNModel:
    """A cached context cannot be extended, so fresh rows wait for the next refresh."""

    name = state_format = "tabpfn"
    short_term_rows = 750
    long_term_rows = 250

    def __init__(self, backend: Backend, stream: str, *, corrects_rates: bool) -> None:
        self._backend, self._stream, self._corrects_rates = backend, stream, corrects_rates
        self._cached: tuple[Context, Layout] | None = None

    def refresh_interval(self, revision: int) -> int:
        return min(LONGEST_INTERVAL, revision // 4 + 1)

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        self._cached = None

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        if self._cached is None or self._cached[0] is not context:
            self._cached = context, Layout(context)
        layout, classes = self._cached[1], len(context.class_names)
        shares = np.bincount(context.rows.y, minlength=classes) / len(context.rows)
        scores = np.tile(shares, (len(queries.x), 1))
        if not layout.is_trivial:
            scores[:, layout.classes] = self._backend.predict(
                self._stream, layout.digest, layout.table, layout.arrange(queries.x)
            )
        if self._corrects_rates and context.long_rows:
            # The long-term store is balanced, so the context overstates rare classes.
            scores[:, layout.classes] *= _rates(context)[layout.classes] / shares[layout.classes]
        return Answers(scores / scores.sum(1, keepdims=True), [b""] * len(scores))

    def state(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:
        """The context is all the state there is."""


def _rates(context: Context) -> np.ndarray:
    lifetime = context.class_totals / context.class_totals.sum()
    recent = np.bincount(context.rows.y[context.long_rows :], minlength=len(lifetime))
    return recent + LIFETIME_WEIGHT * lifetime
