"""The built-in model behind the model protocol."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from icsl_stream.memory.rows import Row
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.builtin.fits import Fits, interval
from icsl_stream.models.builtin.gate import Gate, shipped_gate
from icsl_stream.models.builtin.gaussian_process import squared_slopes
from icsl_stream.models.builtin.metric import Sensitivity
from icsl_stream.models.builtin.predictor import Predictor
from icsl_stream.models.builtin.record import Record
from icsl_stream.models.protocol import Answers, Context, Queries
from icsl_stream.threads import one_thread

KEPT_BYTES = 24 << 20


@cache
def keep_temporaries() -> None:
    """glibc reuses blocks up to the size of the largest that it has had to unmap. Until then it
    maps each anew, and the page faults take about 8% of the model's time."""
    np.empty(KEPT_BYTES, np.uint8)


class BuiltinState(Struct):
    """What is stored of the built-in model."""

    fits: Fits | None  # None from a `forget` to the next refresh
    record: Record
    sensitivity: Sensitivity = {}  # what is kept of the fits meanwhile

    def without_fits(self) -> "BuiltinState":
        return BuiltinState(
            None, self.record, self.fits.sensitivity if self.fits else self.sensitivity
        )


class BuiltinModel:
    """The default model: closed-form read-outs of the memory, which a small network weighs."""

    name = "builtin"
    state_format = "builtin 2"
    short_term_rows = 8000
    long_term_rows = 500

    def __init__(self, gate: Gate | None = None) -> None:
        keep_temporaries()
        self._gate = gate or shipped_gate()
        self._state = BuiltinState(None, Record())
        self.predictor: Predictor | None = None

    def refresh_interval(self, revision: int) -> int:
        fits = self._state.fits
        return max(1, fits.metric_due - revision) if fits else interval(revision)

    @one_thread
    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        old = self._state.fits
        record = self._state.record
        record.review(learned, len(context.class_names))
        fits = Fits.of(context, old, self._state.sensitivity)
        self._state = BuiltinState(fits, record)
        predictor = self._prepare(context, self.refresh_interval(context.revision))
        if not old or fits.metric is not old.metric:
            slopes = squared_slopes(predictor.readouts.wide)
            fits.sensitivity = fits.metric.updated(
                fits.sensitivity, fits.survey.placing_inputs(), slopes
            )

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        predictor = self.predictor
        needed = int(queries.visible[-1])
        if not (
            predictor
            and predictor.context is context
            and predictor.fresh <= queries.visible[0]
            and needed <= predictor.room
        ):
            usual = self.refresh_interval(context.revision)
            predictor = self._prepare(context, usual if needed <= usual else needed + needed // 2)
        return predictor(fresh, queries)

    def forget(self) -> None:
        """The fits hold traces of single rows. The track record is sums over many."""
        self._state = self._state.without_fits()
        self.predictor = None

    def track_record(self) -> bytes:
        return pack(self._state.without_fits())

    def amend(self, old_label: int, new_label: int) -> None:
        self._state.record.calibration.amend(old_label, new_label)

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        self._state = (
            unpack(track_record, BuiltinState) if track_record else BuiltinState(None, Record())
        )
        self._state.record.keep_classes(classes)
        if not has_same_columns:
            self._state.sensitivity = {}
        self.predictor = None

    def state(self) -> bytes:
        return pack(self._state)

    def restore(self, state: bytes) -> None:
        self._state = unpack(state, BuiltinState)

    @one_thread
    def _prepare(self, context: Context, room: int) -> Predictor:
        state = self._state
        assert state.fits, "a refresh comes before the first prediction"
        self.predictor = None  # frees the old one first
        self.predictor = Predictor(context, state.fits, state.record, self._gate, room)
        return self.predictor
