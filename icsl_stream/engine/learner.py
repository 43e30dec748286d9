"""A stream's memory and model, and when the one is shown to the other."""

import numpy as np
from msgspec import Struct

from icsl_stream.engine.archive import Archive
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.factory import make_memory
from icsl_stream.memory.rows import Rows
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
        stored, self.fresh = self._archive.load()
        self._recall(stored, " ".join(map(str, strategy)))
        if self._snapshot.state_format == model.state_format:
            model.restore(self._snapshot.model_state)
        elif self._snapshot.labels_seen:
            self.refresh(self._snapshot.revision + len(self.fresh))
        self._plan()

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
        learned, self.fresh = self.fresh, []
        snapshot = self._snapshot
        snapshot.labels_seen += len(learned)
        snapshot.revision, snapshot.state_format = revision, self.model.state_format
        snapshot.classes = list(self.classes.values)
        self._count([row.label for row in learned], 1)
        self._remember(Rows.of(learned))
        self.model.refresh(self._current_context(), learned)
        self._plan()

    def predict(self, queries: Queries) -> Answers:
        return self.model.predict(self._current_context(), self.fresh, queries)

    def predict_without_model(self, queries: Queries) -> tuple[str, Answers]:
        """Answer with a built-in model that is fitted to this context alone, or if that fails
        too, with the trivial one. Returns the name of the one that answered."""
        context = self._current_context()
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

    def _plan(self) -> None:
        last = self._snapshot.revision
        self.due_at = last + (self._interval or self.model.refresh_interval(last))
        self.context_classes = len(self._snapshot.classes)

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

    def _remember(self, rows: Rows) -> None:
        self._note_change(self._memory.add(rows))

    def _note_change(self, left: list[int]) -> None:
        self._archive.touch(left)
        self._context = self._stand_in = None
        if long_rows := self._memory.long_rows:
            start = int(self._memory.rows.index[long_rows])
            self._snapshot.run_start = max(self._snapshot.run_start, start)

    def _current_context(self) -> Context:
        if self._context is None:
            totals, rows = self._snapshot.class_totals, self._memory.shown()
            self._context = Context(
                rows=rows,
                # A row that was once selected stays so, even if the window has grown since.
                long_rows=int(rows.index.searchsorted(self._snapshot.run_start)),
                is_text=np.array([is_text for _, is_text in self.columns.known], bool),
                class_names=self.classes.names[: len(totals)],
                class_totals=np.array(totals),
                revision=self._snapshot.revision,
            )
        return self._context


def _memory_sizes(settings: StreamSettings, model: Model) -> tuple[int, int]:
    if settings.memory == "paper":
        return PAPER_ROWS
    short, long = settings.short_term_rows, settings.long_term_rows
    return short or model.short_term_rows, model.long_term_rows if long is None else long
