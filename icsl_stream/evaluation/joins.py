"""The two ways in which a backtest joins labels to their events, and runs them through a stream."""

from typing import NamedTuple

from icsl_stream.engine.join.store import WorkBudget
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.event_state import EventId, EventState, Seen
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.engine.stream import Stream
from icsl_stream.errors import IcslError
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.outputs import Alert, Outputs, Prediction
from icsl_stream.models.protocol import Model
from icsl_stream.settings import Settings

_UNLIMITED = 1 << 62


class Results(NamedTuple):
    """What some records have come to."""

    predictions: list[Prediction]
    alerts: list[Alert]
    learned: list[str]  # the classes of the labels, in their order


class RowJoin:
    """Stands in for the engine's join, and is much quicker.

    It can be so simple because the ids are row numbers, which never repeat, and no label comes
    before its event.
    """

    def __init__(self, stream: str, settings: Settings, model: Model) -> None:
        self._store = MemoryStore()
        self._transaction = StateTransaction(self._store)
        self._pipeline = StreamPipeline(
            self._transaction, stream, settings, model, categories=settings.events.categories
        )
        self._waiting: dict[EventId, EventState] = {}

    def run(self, records: list[Event | Label]) -> Results:
        pipeline = self._pipeline
        learned = []
        for record in records:
            if isinstance(record, Label):
                event = self._waiting.pop(record.id)
                pipeline.learn(record.id, event, record.label, record.time_ms)
                learned.append(str(record.label))
            else:
                event = pipeline.predict(record.id, record.features, record.time_ms)
                if type(record) is Event:
                    self._waiting[record.id] = event
        results = Results(pipeline.take_predictions(), pipeline.take_alerts(), learned)
        self._store.apply(self._transaction.take_changes())  # idle keys are swept from the store
        return results

    def finish(self) -> int:
        """Learn what is still to be learned after the last record, and return how many labels."""
        return 0


class DefaultLabelJoin:
    """The engine's own join, which holds early labels and gives the default one when it is due."""

    def __init__(self, stream: str, settings: Settings, model: Model) -> None:
        self._store = MemoryStore()
        self._transaction = StateTransaction(self._store)
        self._stream = Stream(self._transaction, stream, settings, model)
        self._stream.pipeline.observers.append(self)
        self._after_ms = settings.default_after_ms
        self._learned: list[str] = []

    def run(self, records: list[Event | Label]) -> Results:
        outputs = Outputs()
        self._stream.handle(list(records), WorkBudget(_UNLIMITED, _UNLIMITED), outputs)
        self._stream.finish(outputs)
        self._store.apply(self._transaction.take_changes())
        if outputs.dead_letters:
            raise IcslError(outputs.dead_letters[0].reason)
        learned = self._learned
        self._learned = []
        return Results(outputs.predictions, outputs.alerts, learned)

    def finish(self) -> int:
        end_ms = self._stream.state.clock_ms + self._after_ms + 1
        self._stream.catch_up(end_ms, WorkBudget(_UNLIMITED, _UNLIMITED), Outputs())
        return len(self.run([]).learned)

    def labelled(self, labels: list[Seen]) -> None:
        """As an `Observer` of the pipeline. Its other calls are of no use here."""
        names = self._stream.pipeline.classes.names
        self._learned += [names[event.label] for _, event, _ in labels]

    def answered(self, events: list[Seen]) -> None:
        pass

    def corrected(self, event: EventState, old_label: int, /) -> None:
        pass

    def keep_classes(self, kept: list[int]) -> None:
        pass

    def save(self) -> None:
        pass
