"""Keeps a stream's model fitted to its memory."""

from msgspec import Struct, structs

from icsl_stream.engine.corrections import Checkpoint, CorrectionLog, PendingCorrection, Repair
from icsl_stream.engine.relearning import relearn
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.features.classes import Classes
from icsl_stream.features.columns import Columns
from icsl_stream.memory.rows import Row
from icsl_stream.models.protocol import Model
from icsl_stream.scores.counts import Counts

MODEL = "model"  # the name under which `ModelState` is stored
RESTING_INTERVAL = 512  # labels between refreshes while the model rests


class ModelState(Struct, array_like=True):
    """A model's own state. One of another format is set aside, and the model is fitted anew."""

    format: str = ""
    state: bytes = b""


class Learner:
    """Refreshes the model at fixed counts of labels, and repairs it after many corrections.

    A refresh is `settle` and then `fit`. Rows, columns and classes can be removed between the two.
    """

    def __init__(
        self,
        transaction: StateTransaction,
        stream: str,
        memory: StreamMemory,
        model: Model,
        counts: Counts,
        interval: int | None,
        is_resting: bool = False,
    ) -> None:
        """Without an `interval` of labels between refreshes, the model chooses."""
        self.is_resting = is_resting  # then the memory is kept up, and the model is not fitted
        self.memory = memory
        self.model = model
        self._counts = counts
        self._interval = interval
        self._namespace = StateNamespace(transaction, Section.CONTEXT, stream)
        self._corrections = CorrectionLog(self._namespace)
        self._unreviewed: list[Row] = []
        self._has_changed = False

        stored = self._namespace.get(ModelState, MODEL) or ModelState()
        self._state_bytes = len(stored.state)
        if stored.format == model.state_format:
            model.restore(stored.state)
        elif memory.settled:
            self._corrections.drop_track_records()
            self._plan()
            self.settle()
            self.fit()
        self._plan()

    @property
    def columns(self) -> Columns:
        return self.memory.columns

    @property
    def classes(self) -> Classes:
        return self.memory.classes

    @property
    def needs_repair(self) -> bool:
        """Whether a refresh must come before the next event, because of corrections."""
        return self._counts.events >= self._repair_at

    def is_due(self, label: int) -> bool:
        """Whether a refresh must follow this label or correction. A new class brings one."""
        return self._revision >= self._due_at or label >= self.context_classes

    def settle(self) -> None:
        self._unreviewed += self.memory.settle(self._revision)

    def fit(self) -> Repair | None:
        """Returns the repair that it has made, if any."""
        memory = self.memory
        corrections = self._corrections
        repair = self._repair() if self.needs_repair else None
        learned = self._unreviewed
        self._unreviewed = []
        if memory.context_classes and not self.is_resting:
            self.model.refresh(memory.context(), learned)
        if corrections.wants_checkpoint(memory.settled):
            corrections.add_checkpoint(self._checkpoint())
        self._has_changed = True
        self._plan()
        return repair

    def correct(self, row: Row, old_label: int) -> bool:
        """`row` has its new label. Returns whether the correction may be part of a mishap.

        The model has drawn nothing from the row yet if it is still fresh.
        """
        counts = self._counts
        corrections = self._corrections
        self.memory.relabel(row, old_label)
        if row.index >= self.memory.settled:
            return False
        if is_habit := corrections.is_habit(row.index, counts.labels_seen, counts.corrections):
            self.model.amend(old_label, row.label)
            self._has_changed = True
        else:
            correction = PendingCorrection(counts.labels_seen, row.index, (old_label, row.label))
            corrections.add(correction, counts.events)
        self._repair_at = corrections.repair_at(self.memory.rows_per_class())
        return not is_habit

    def was_misled(self, event: EventState) -> bool:
        return self._corrections.was_misled(event)

    def forget(self, indexes: set[int]) -> None:
        """These rows have been removed. The fits go too, since they hold traces of single rows."""
        self._unreviewed = [row for row in self._unreviewed if row.index not in indexes]
        self.model.forget()

    def keep_columns(self, kept: list[int]) -> None:
        self.memory.keep_columns(kept)
        self._corrections.note_removed_columns()
        self._restart(structs.replace(self._checkpoint(), has_same_columns=False))

    def keep_classes(self, kept: list[int]) -> None:
        present = self._checkpoint()
        self.memory.keep_classes(kept)
        self._corrections.keep_classes(kept)
        self._restart(present)
        self._unreviewed = []  # their notes go by the old numbers

    def save(self) -> None:
        self.memory.save()
        self._corrections.save()
        if self._has_changed:
            state = self.model.state()
            self._namespace.put(ModelState(self.model.state_format, state), MODEL)
            self._state_bytes = len(state)
            self._has_changed = False

    def size_bytes(self) -> int:
        """A generous figure for RAM: the fits, the rows, their projections, the kernel factors."""
        rows = self.memory.rows_in_ram
        per_row = 16 * len(self.columns.known) + 8 * len(self.classes.names) + 200
        fits = 40_000 + 3 * self._state_bytes + self._corrections.size_bytes()
        kernel_rows = min(rows, 370) + min(rows // 2, 288) + 64  # with room for fresh ones
        return fits + rows * per_row + 3 * kernel_rows**2 + 512 * kernel_rows

    @property
    def _revision(self) -> int:
        return self._counts.labels_seen + self._counts.corrections

    def _repair(self) -> Repair:
        self.memory.readmit_reserve()
        self._restart(sound := self._corrections.go_back(self._counts.events))
        self._unreviewed = []
        repair = Repair(*self._corrections.last_misled, self._corrections.is_open)
        has_record = self.memory.context_classes and self.model.track_record()
        if has_record and not (repair.is_open or self.is_resting):
            self._unreviewed = relearn(self.model, self.memory.context(), sound.labels)
        return repair

    def _checkpoint(self) -> Checkpoint:
        record = self.model.track_record()
        version = self.memory.class_numbers.version
        return Checkpoint(self.memory.settled, self._counts.corrections, record, version)

    def _restart(self, checkpoint: Checkpoint) -> None:
        numbers = self.memory.class_numbers
        classes_version = checkpoint.classes_version
        if classes_version == numbers.version:
            kept = list(range(len(self.classes.names)))
        else:
            kept = [old for old in numbers.sources(classes_version) if old >= 0]
        self.model.restart(checkpoint.track_record, kept, checkpoint.has_same_columns)

    def _plan(self) -> None:
        last = self.memory.revision
        usual = RESTING_INTERVAL if self.is_resting else self.model.refresh_interval(last)
        self._due_at = last + (self._interval or usual)
        self.context_classes = self.memory.context_classes
        self._repair_at = self._corrections.repair_at(self.memory.rows_per_class())
