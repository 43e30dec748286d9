"""The model `blend`, which combines the built-in model's probabilities with a network's."""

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
from icsl_stream.models.networks.model import NetworkModel, class_rates
from icsl_stream.models.networks.pool import READOUTS, OpinionPool, readouts
from icsl_stream.models.protocol import Answers, Context, Queries


class BlendState(Struct):
    """What a blend stores. The fields are stored by name."""

    builtin: bytes = b""  # the built-in model's own state
    pool: OpinionPool = field(default_factory=OpinionPool)
    context: Context | None = None  # the network's, which is renewed less often than the memory
    due: int = 0  # the revision from which the network's context is renewed


class BlendModel:
    """Asks both the built-in model and a network, and pools their probabilities.

    The built-in model uses each label at once, so the network's context can be left to grow old
    between its costly fits.
    """

    name = "blend"
    short_term_rows = BuiltinModel.short_term_rows
    long_term_rows = BuiltinModel.long_term_rows

    def __init__(
        self, builtin: BuiltinModel, network_model: NetworkModel, interval: int | None
    ) -> None:
        self.state_format = f"blend 1 of {builtin.state_format} and {network_model.state_format}"
        self._builtin = builtin
        self._network = network_model
        self._interval = interval
        self._state = BlendState()

    def refresh_interval(self, revision: int) -> int:
        """The built-in model's interval, shortened to the network's if the settings give one.

        By default the network waits for the built-in model's refreshes, since additional ones would
        change that model's answers.
        """
        usual = self._builtin.refresh_interval(revision)
        return max(1, min(usual, self._state.due - revision)) if self._interval else usual

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        state = self._state
        now = context.revision
        self._builtin.refresh(context, _with_builtin_notes(learned))
        self._train_pool(learned)
        has_all_classes = state.context and state.context.class_names == context.class_names
        if now >= state.due or not has_all_classes:
            state.context = _for_network(context)
            state.due = now + (self._interval or self._network.refresh_interval(now))

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        network_context = self._state.context
        assert network_context, "a refresh comes before the first prediction"
        builtin = self._builtin.predict(context, _with_builtin_notes(fresh), queries)
        try:
            network = self._network.predict_from(network_context, context, fresh, queries)
        except ModelUnavailableError as error:
            return replace(builtin, failure=str(error))
        logs = readouts(builtin.probabilities, network.probabilities, class_rates(network_context))
        notes = [_join_note(note, each) for note, each in zip(builtin.notes, logs, strict=True)]
        return Answers(self._state.pool(logs), notes)

    def forget(self) -> None:
        self._state.context = None  # the next refresh takes a new one
        self._network.forget()
        self._builtin.forget()

    def track_record(self) -> bytes:
        return pack(BlendState(self._builtin.track_record(), self._state.pool))

    def amend(self, old_label: int, new_label: int) -> None:
        self._builtin.amend(old_label, new_label)

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        self._state = unpack(track_record, BlendState) if track_record else BlendState()
        self._builtin.restart(self._state.builtin, classes, has_same_columns)
        self._network.restart(b"", classes, has_same_columns)

    def state(self) -> bytes:
        return pack(structs.replace(self._state, builtin=self._builtin.state()))

    def restore(self, state: bytes) -> None:
        self._state = unpack(state, BlendState)
        self._builtin.restore(self._state.builtin)

    def _train_pool(self, learned: Sequence[Row]) -> None:
        """Train the pool on what both models had predicted for these rows."""
        by_classes = defaultdict(list)
        for row in learned:
            logs = np.frombuffer(_split_note(row.note)[1], np.float32).reshape(-1, READOUTS)
            if row.label < len(logs):  # the network answered, and the class was known
                by_classes[len(logs)].append((logs, row.label))
        for noted in by_classes.values():
            self._state.pool.review(*map(np.array, zip(*noted, strict=True)))


def _for_network(context: Context) -> Context:
    """The context cut down to a network's size: the newest rows, and a sample of the others."""
    recent = len(context.newest(NetworkModel.short_term_rows))
    memory = ReservoirMemory(recent, NetworkModel.long_term_rows)
    memory.add(context.rows)
    rows = memory.rows[np.arange(len(memory.rows))]  # a copy, without the memory's spare capacity
    return replace(context, rows=rows, long_rows=memory.long_rows)


def _join_note(builtin_note: bytes, logs: np.ndarray) -> bytes:
    """An event's note: the built-in model's, then the log probabilities, then the class count.

    The count takes 3 bytes, so the note's length is odd. That tells it from a note that the
    built-in model wrote by itself, before a change to the blend.
    """
    return builtin_note + logs.tobytes() + len(logs).to_bytes(3)


def _split_note(note: bytes) -> tuple[bytes, bytes]:
    """The built-in model's part of a note, and the log probabilities if it has any."""
    if not len(note) % 2:
        return note, b""
    cut = -3 - 4 * READOUTS * int.from_bytes(note[-3:])
    return note[:cut], note[cut:-3]


def _with_builtin_notes(rows: Sequence[Row]) -> list[Row]:
    """The rows with only the built-in model's part of their notes."""
    return [structs.replace(row, note=_split_note(row.note)[0]) for row in rows]
