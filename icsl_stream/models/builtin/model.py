"""The built-in model behind the model protocol."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from icsl_stream.memory.rows import Row, Rows
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.builtin.blend import Blend
from icsl_stream.models.builtin.fits import Fits, interval
from icsl_stream.models.builtin.gate import Gate, shipped_gate
from icsl_stream.models.builtin.metric import Sensitivity
from icsl_stream.models.builtin.readouts import Readouts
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


class ContextCache:
    """All that is computed once for a context."""

    def __init__(self, context: Context, fits: Fits, record: Record, gate: Gate) -> None:
        self.context, self.fresh_rows = context, 0
        self.readouts = Readouts(context, fits)
        self.blend = Blend(context, record, fits.metric.delay, gate)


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
        self._cache: ContextCache | None = None

    def refresh_interval(self, revision: int) -> int:
        fits = self._state.fits
        return max(1, fits.metric_due - revision) if fits else interval(revision)

    @one_thread
    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        old, record = self._state.fits, self._state.record
        record.review(learned, len(context.class_names))
        fits = Fits.of(context, old, self._state.sensitivity)
        self._state, self._cache = BuiltinState(fits, record), None  # frees the old cache first
        self._cache = ContextCache(context, fits, record, self._gate)
        if not old or fits.metric is not old.metric:
            slopes = self._cache.readouts.squared_slopes()
            fits.sensitivity = fits.metric.updated(
                fits.sensitivity, fits.survey.placing_inputs(), slopes
            )

    @one_thread
    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        assert self._state.fits, "a refresh comes before the first prediction"
        if self._cache is None or self._cache.context is not context:
            self._cache = ContextCache(context, self._state.fits, self._state.record, self._gate)
        cache = self._cache
        new, cache.fresh_rows = fresh[cache.fresh_rows :], len(fresh)
        return cache.blend(cache.readouts.predict(Rows.of(new), queries), fresh, queries)

    def forget(self) -> None:
        """The fits hold traces of single rows. The track record is sums over many."""
        self._state = self._state.without_fits()
        self._cache = None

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
        self._cache = None

    def state(self) -> bytes:
        return pack(self._state)

    def restore(self, state: bytes) -> None:
        self._state = unpack(state, BuiltinState)
