"""A stream's memory and model, and when the one is shown to the other."""

import numpy as np
from msgspec import Struct

from icsl_stream.engine.archive import Archive
from icsl_stream.engine.origins import Origin, Origins
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.factory import make_memory
from icsl_stream.memory.rows import Row, Rows
from icsl_stream.messages.columns import Columns
from icsl_stream.messages.labels import Classes, LabelValue
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.guarded import Guarded
from icsl_stream.models.majority import MajorityModel
from icsl_stream.models.protocol import Answers, Context, Model, Queries
from icsl_stream.settings import StreamSettings

PAPER_ROWS = (750, 250)


class Snapshot(Struct, array_like=True):
    """The stream as of the last refresh."""

    labels_seen: int = 0
    revision: int = 0
    classes: list[LabelValue] = []
    class_totals: list[int] = []
    state_format: str = ""
    model_state: bytes = b""
    memory_format: str = ""  # the strategy and sizes that `memory_state` belongs to
    memory_state: bytes = b""
    run_start: int = 0  # rows from this index on have been through no selection


class Learner:
    """New rows stay `fresh` until a refresh moves them into the memory.

    Refreshes come at fixed counts of labels (`due_at`) and with each new class, and a row
    leaves only then. So the stored rows and the snapshot rebuild the same context after a restart.
    """

    def __init__(self, draft: Draft, stream: str, settings: StreamSettings, model: Model) -> None:
        self.model = model
        self._snapshots = Shelf(draft, Section.CONTEXT, stream)
        self._columns = Shelf(draft, Section.COLUMNS, stream)
        self._snapshot = self._snapshots.get(Snapshot) or Snapshot()
        known = self._columns.get(list[tuple[str, bool]]) or []
        self.columns, self._saved_columns = Columns(known, settings.max_features), len(known)
        self.classes = Classes(list(self._snapshot.classes), settings.max_classes)
        self._interval = settings.refresh_labels
        strategy = settings.memory, *_memory_sizes(settings, model)
        self._memory = make_memory(*strategy, self.columns)
        self._context: Context | None = None
        self._stand_in: Model | None = None
        self._snapshot_changed = False

        self._archive = Archive(draft, stream, self._snapshot.labels_seen)
        self._origins = Origins(draft, stream)
        stored, self.fresh = self._archive.load()
        self._recall(stored, " ".join(map(str, strategy)))
        if self._snapshot.state_format == model.state_format:
            model.restore(self._snapshot.model_state)
        elif self._snapshot.labels_seen:
            self.refresh(self._snapshot.revision + len(self.fresh))
        self._plan()

    @property
    def settled(self) -> int:
        """The labels that came before the fresh rows."""
        return self._snapshot.labels_seen

    @property
    def long_rows(self) -> int:
        return self._memory.long_rows

    def rows(self) -> Rows:
        return self._memory.rows + Rows.of(self.fresh)

    def origins(self, indexes: list[int]) -> list[Origin]:
        stored = iter(self._origins.of([index for index in indexes if index < self.settled]))
        fresh = {row.index: (row.id, row.texts) for row in self.fresh}
        return [fresh.get(index) or next(stored) for index in indexes]

    def find(self, keys: set[str]) -> dict[int, str]:
        """The remembered rows that have these ids, by index."""
        indexes = self._memory.rows.index.tolist() + [row.index for row in self.fresh]
        ids = zip(indexes, (row_id for row_id, _ in self.origins(indexes)), strict=True)
        return {index: str(id) for index, id in ids if id is not None and str(id) in keys}

    def forget(self, indexes: list[int], revision: int) -> None:
        """Remove these rows, and fit the model anew."""
        learned = self._settle(revision)
        self._memory.forget(indexes)
        self._note_change(indexes)
        self.model.forget()
        self._fit([row for row in learned if row.index not in indexes])

    def relabel(self, index: int, old: int, new: int) -> None:
        """Correct the totals, and the row if it is still remembered."""
        if (place := index - self._snapshot.labels_seen) >= 0:
            self.fresh[place].label = new
        else:
            self._memory.relabel(index, new)
            self._count([old], -1)
            self._count([new], 1)
        self._archive.touch([index])
        self._context = self._stand_in = None

    def refresh(self, revision: int) -> None:
        self._fit(self._settle(revision))

    def context(self) -> Context:
        if self._context is None:
            totals, rows = self._snapshot.class_totals, self._memory.shown()
            self._context = Context(
                rows=rows,
                # A row that was once selected stays so, even if the window has grown since.
                long_rows=min(
                    int(rows.index.searchsorted(self._snapshot.run_start)), len(rows) - 1
                ),
                is_text=np.array([is_text for _, is_text in self.columns.known], bool),
                class_names=self.classes.names[: len(totals)],
                class_totals=np.array(totals),
                revision=self._snapshot.revision,
            )
        return self._context

    def predict(self, queries: Queries) -> Answers:
        return self.model.predict(self.context(), self.fresh, queries)

    def predict_without_model(self, queries: Queries) -> tuple[str, Answers]:
        """Answer with a built-in model that is fitted to this context alone, or if that fails
        too, with the trivial one. Returns the name of the one that answered."""
        context = self.context()
        if self._stand_in is None:
            self._stand_in = Guarded(BuiltinModel)
            self._stand_in.refresh(context, [])
        try:
            return self._stand_in.name, self._stand_in.predict(context, self.fresh, queries)
        except ModelUnavailableError:
            return MajorityModel.name, MajorityModel().predict(context, self.fresh, queries)

    def save(self) -> None:
        self._archive.save(self._memory.rows, self._snapshot.labels_seen, self.fresh)
        if self._snapshot_changed:
            self._origins.save()
            self._snapshot.model_state, self._snapshot_changed = self.model.state(), False
            self._snapshot.memory_state = self._memory.state()
            self._snapshots.put(self._snapshot)
        if self._saved_columns < len(self.columns.known):
            self._columns.put(self.columns.known)
            self._saved_columns = len(self.columns.known)

    def size_bytes(self) -> int:
        """A generous figure for RAM: the fits, the rows, their projections, the kernel factors."""
        rows = self._memory.rows_in_ram + len(self.fresh)
        per_row = 16 * len(self.columns.known) + 8 * len(self.classes.names) + 200
        fits = 40_000 + 3 * len(self._snapshot.model_state)
        return fits + rows * per_row + 14 * (min(rows, 370) + 35) ** 2

    def _settle(self, revision: int) -> list[Row]:
        """Move the fresh rows into the memory."""
        learned, self.fresh = self.fresh, []
        snapshot = self._snapshot
        snapshot.labels_seen += len(learned)
        snapshot.revision, snapshot.state_format = revision, self.model.state_format
        snapshot.classes = list(self.classes.values)
        self._count([row.label for row in learned], 1)
        self._origins.add(learned)
        self._note_change(self._memory.add(Rows.of(learned)))
        return learned

    def _fit(self, learned: list[Row]) -> None:
        if len(self._memory.rows):
            self.model.refresh(self.context(), learned)
        self._plan()

    def _plan(self) -> None:
        last = self._snapshot.revision
        self.due_at = last + (self._interval or self.model.refresh_interval(last))
        self.context_classes = len(self._snapshot.classes) if len(self._memory.rows) else 0

    def _count(self, labels: list[int], change: int) -> None:
        totals = self._snapshot.class_totals
        totals += [0] * (len(self.classes.names) - len(totals))
        for label in labels:
            totals[label] += change
        self._snapshot_changed = True

    def _recall(self, stored: Rows, memory_format: str) -> None:
        snapshot = self._snapshot
        if snapshot.memory_format != memory_format:
            snapshot.memory_format, snapshot.memory_state = memory_format, b""
            self._snapshot_changed = bool(len(stored))
        self._note_change(self._memory.restore(stored, snapshot.memory_state))

    def _note_change(self, left: list[int]) -> None:
        self._archive.touch(left)
        self._origins.remove(left)
        self._context = self._stand_in = None
        if long_rows := self._memory.long_rows:
            start = int(self._memory.rows.index[long_rows])
            self._snapshot.run_start = max(self._snapshot.run_start, start)


def _memory_sizes(settings: StreamSettings, model: Model) -> tuple[int, int]:
    if settings.memory == "paper":
        return PAPER_ROWS
    short, long = settings.short_term_rows, settings.long_term_rows
    return short or model.short_term_rows, model.long_term_rows if long is None else long
