"""The built-in model, with a network as one more read-out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct, field, structs

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.by_age import ReservoirMemory
from icsl_stream.memory.rows import Row
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.networks.model import LargeModel, class_rates
from icsl_stream.models.networks.pool import READOUTS, Pool, readouts
from icsl_stream.models.protocol import Answers, Context, Queries


class BlendState(Struct):
    builtin: bytes = b""
    pool: Pool = field(default_factory=Pool)
    context: Context | None = None  # the network's, which outlasts the memory's refreshes
    due: int = 0


class BlendModel:
    """The built-in read-outs use each label at once, so the network's context may grow old."""

    name = "blend"
    short_term_rows, long_term_rows = BuiltinModel.short_term_rows, BuiltinModel.long_term_rows

    def __init__(self, builtin: BuiltinModel, large: LargeModel, interval: int | None) -> None:
        self.state_format = f"blend 1 of {builtin.state_format} and {large.state_format}"
        self._builtin, self._large, self._interval = builtin, large, interval
        self._state = BlendState()

    def refresh_interval(self, revision: int) -> int:
        """Unless an interval is set, the network waits for the built-in model's refreshes, since
        further ones would change that model's answers."""
        own = self._builtin.refresh_interval(revision)
        return max(1, min(own, self._state.due - revision)) if self._interval else own

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        state, now = self._state, context.revision
        self._builtin.refresh(context, _as_builtin_noted(learned))
        self._review(learned)
        has_all_classes = state.context and state.context.class_names == context.class_names
        if now >= state.due or not has_all_classes:
            state.context = _for_network(context)
            state.due = now + (self._interval or self._large.refresh_interval(now))

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        older = self._state.context
        assert older, "a refresh comes before the first prediction"
        own = self._builtin.predict(context, _as_builtin_noted(fresh), queries)
        try:
            network = self._large.predict_from(older, context, fresh, queries)
        except ModelUnavailableError as error:
            return replace(own, failure=str(error))
        logs = readouts(own.probabilities, network.probabilities, class_rates(older))
        notes = [_joined(note, each) for note, each in zip(own.notes, logs, strict=True)]
        return Answers(self._state.pool(logs), notes)

    def forget(self) -> None:
        self._state.context = None  # the next refresh takes a new one
        self._large.forget()
        self._builtin.forget()

    def track_record(self) -> bytes:
        return pack(BlendState(self._builtin.track_record(), self._state.pool))

    def amend(self, old_label: int, new_label: int) -> None:
        self._builtin.amend(old_label, new_label)

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        self._state = unpack(track_record, BlendState) if track_record else BlendState()
        self._builtin.restart(self._state.builtin, classes, has_same_columns)
        self._large.restart(b"", classes, has_same_columns)

    def state(self) -> bytes:
        return pack(structs.replace(self._state, builtin=self._builtin.state()))

    def restore(self, state: bytes) -> None:
        self._state = unpack(state, BlendState)
        self._builtin.restore(self._state.builtin)

    def _review(self, learned: Sequence[Row]) -> None:
        by_classes = defaultdict(list)
        for row in learned:
            logs = np.frombuffer(_parted(row.note)[1], np.float32).reshape(-1, READOUTS)
            if row.label < len(logs):  # the network answered, and the class was known
                by_classes[len(logs)].append((logs, row.label))
        for noted in by_classes.values():
            self._state.pool.review(*map(np.array, zip(*noted, strict=True)))


def _for_network(context: Context) -> Context:
    recent = len(context.newest(LargeModel.short_term_rows))
    memory = ReservoirMemory(recent, LargeModel.long_term_rows)
    memory.add(context.rows)
    rows = memory.rows[np.arange(len(memory.rows))]  # a copy, without the room of those that left
    return replace(context, rows=rows, long_rows=memory.long_rows)


def _joined(builtin_note: bytes, logs: np.ndarray) -> bytes:
    """It ends in the number of classes. Its odd length tells it from the built-in model's own."""
    return builtin_note + logs.tobytes() + len(logs).to_bytes(3)


def _parted(note: bytes) -> tuple[bytes, bytes]:
    if not len(note) % 2:
        return note, b""
    cut = -3 - 4 * READOUTS * int.from_bytes(note[-3:])
    return note[:cut], note[cut:-3]


def _as_builtin_noted(rows: Sequence[Row]) -> list[Row]:
    return [structs.replace(row, note=_parted(row.note)[0]) for row in rows]
