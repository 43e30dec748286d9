"""The built-in model behind the model protocol."""

from collections.abc import Sequence

from msgspec import Struct
from threadpoolctl import ThreadpoolController

from icsl_stream.memory.rows import Row, Rows
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.builtin.blend import Blend
from icsl_stream.models.builtin.fast import FastReadouts
from icsl_stream.models.builtin.metric import Metric
from icsl_stream.models.builtin.slow import SlowReadout
from icsl_stream.models.protocol import Answers, Context, Queries

LONGEST_INTERVAL = 128

# The matrices are small: more BLAS threads would only spin.
_threads = ThreadpoolController()


class State(Struct):
    metric: Metric
    sensitivity: dict[int, float]
    slow: SlowReadout
    blend: Blend
    new_class_at: int


class BuiltinModel:
    name = "builtin"
    short_term_rows = 8000
    long_term_rows = 500

    def __init__(self) -> None:
        self._state: State | None = None
        self._fast: FastReadouts | None = None

    def refresh_interval(self, revision: int) -> int:
        """Short while the memory is small, and again after a new class."""
        since_new_class = revision - self._state.new_class_at if self._state else 0
        return min(LONGEST_INTERVAL, revision // 8 + 1, since_new_class // 2 + 16)

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        old, classes = self._state, len(context.class_names)
        blend = old.blend if old else Blend()
        # Features that told the old classes nothing may be what sets a new one apart.
        if old and len(blend.observed) < classes:
            old = None
        sensitivity, new_class_at = (
            (old.sensitivity, old.new_class_at) if old else ({}, context.revision)
        )
        with _threads.limit(limits=1, user_api="blas"):
            blend.review(learned, classes)
            metric = Metric.fit(context, sensitivity)
            self._fast = FastReadouts(context, metric)
            sensitivity = metric.updated_sensitivity(sensitivity, self._fast.wide.squared_slopes())
            keeps_slow = old and not old.slow.is_due(context.revision, new_class_at)
            slow = old.slow if old and keeps_slow else SlowReadout.fit(context)
        self._state = State(metric, sensitivity, slow, blend, new_class_at)

    def predict(self, context: Context, fresh: Rows, queries: Queries) -> Answers:
        assert self._state, "a refresh comes before the first prediction"
        with _threads.limit(limits=1, user_api="blas"):
            if self._fast is None or self._fast.context is not context:
                self._fast = FastReadouts(context, self._state.metric)
            slow = self._state.slow.predict(queries.x)
            return self._state.blend([*self._fast.predict(fresh, queries), slow])

    def state(self) -> bytes:
        return pack(self._state)

    def restore(self, state: bytes) -> None:
        self._state = unpack(state, State)
