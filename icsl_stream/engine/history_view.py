"""Shows a network the history features that tell most, as further columns of its context."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from icsl_stream.engine.history_stage import HistoryStage
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.memory.relevance import SIGNIFICANT, class_evidence
from icsl_stream.memory.rows import Row, Rows, as_matrix, take_columns
from icsl_stream.models.protocol import Context, Queries

MOST_FEATURES = 12  # since a network's cost grows with its columns, and weak ones distract it


class HistoryView:
    """A stream's context, fresh rows and queries, each with the same history features added.

    They are chosen anew for each context, from its own rows.
    """

    def __init__(self, memory: StreamMemory, history: HistoryStage) -> None:
        self._memory = memory
        self._history = history
        self._source: tuple[Context, int] | None = None  # and the layout's version
        self._context: Context | None = None
        self._places = np.zeros(0, int)

    def places(self) -> list[int]:
        """Where the features that were last shown stand in a history vector."""
        return self._places.tolist()

    def with_history(
        self, queries: Queries, history: np.ndarray
    ) -> tuple[Context, Sequence[Row], Queries]:
        """The arguments for a model's `predict`, given the queries' history vectors."""
        context = self._memory.context()
        fresh = self._memory.fresh
        if self._source != (source := (context, self._history.layout.version)):
            self._source = source
            self._context = self._widened(context)
        if not self._context:
            return context, fresh, queries
        width = context.rows.x.shape[1]
        x = as_matrix([row.vector for row in fresh])
        x = self._joined(x, width, self._history.read([row.history for row in fresh]))
        fresh = [
            structs.replace(row, vector=own.tobytes()) for row, own in zip(fresh, x, strict=True)
        ]
        return self._context, fresh, replace(queries, x=self._joined(queries.x, width, history))

    def forget(self) -> None:
        self._source = self._context = None

    def _widened(self, context: Context) -> Context | None:
        """None if no history feature tells anything."""
        layout = self._history.layout
        rows = context.rows
        if not layout.keys:
            self._places = np.zeros(0, int)
            return None
        sources = self._memory.sources(rows.index.tolist())
        history = self._history.read([source.history for source in sources])
        # A row from before the stream had a history would make every feature look like its age.
        has_history = np.array([bool(source.history) for source in sources])
        features = history[has_history, : layout.input_count].astype(float)
        long_rows = int(has_history[: context.long_rows].sum())
        evidence = class_evidence(features, rows.y[has_history], long_rows)
        best = np.argsort(-evidence, kind="stable")[:MOST_FEATURES]
        self._places = np.sort(best[evidence[best] > SIGNIFICANT])
        if not len(self._places):
            return None
        width = rows.x.shape[1]
        x = self._joined(rows.x, width, history)
        is_text = np.append(context.is_text[:width], np.zeros(len(self._places), bool))
        return replace(
            context, rows=Rows(rows.index, rows.labels_before, rows.y, x), is_text=is_text
        )

    def _joined(self, x: np.ndarray, width: int, history: np.ndarray) -> np.ndarray:
        own = take_columns(x, np.arange(width))
        return np.concatenate([own, history[:, self._places]], axis=1, dtype=float)
