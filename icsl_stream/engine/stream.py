"""One stream: its records in order, and the passing of time between them."""

from concurrent.futures import Future

from icsl_stream.engine.join.join import Join
from icsl_stream.engine.join.store import JoinStore, WorkBudget
from icsl_stream.engine.memory_commands import MemoryCommands
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.backlog import Record
from icsl_stream.engine.state.transaction import StateTransaction
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Event, Label
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.protocol import Model
from icsl_stream.settings import Settings

NO_RECORD_MS = -1  # the time of the next record, when only a tick has come


class Stream:
    """Hands each of a stream's records to the join or to the memory commands, and keeps its clocks.

    An id expires by `clock_ms`, the latest time of the stream's records and of the ticks. Its wait
    counts from `arrived_ms`, when it was routed, which is never earlier than its own time. So an
    old event has as long to meet its label as a new one.
    """

    def __init__(
        self, transaction: StateTransaction, name: str, settings: Settings, model: Model
    ) -> None:
        self._own = own = settings.of_stream(name)
        self.pipeline = pipeline = StreamPipeline(
            transaction, name, own, model, keeps_scores=True, categories=settings.events.categories
        )
        self.state = pipeline.state
        self._store = JoinStore(transaction, self.state, own)
        self._join = Join(pipeline, self._store, settings)
        self._commands = MemoryCommands(pipeline, self._store, own)
        self.awaited_fit: Future | None = None  # if that is why `handle` has left records
        self.is_reset = False  # then it takes no more records, and its state is to be deleted

    def handle(
        self, records: list[Record], budget: WorkBudget, outputs: Outputs, *, may_wait: bool = True
    ) -> list[Record]:
        """Returns the records that are left for a later step.

        Unless it `may_wait` for its trees, it stops before the event that needs them.
        """
        state = self.state
        pipeline = self.pipeline
        max_ids = self._own.max_ids
        has_spent = False
        self.awaited_fit = None
        for at, record in enumerate(records):
            if isinstance(record, Arrival):
                if not self.catch_up(record.tick_ms, budget, outputs):
                    return records[at:]
                state.clock_ms = max(state.clock_ms, record.tick_ms)
                state.arrived_ms = max(state.arrived_ms, record.arrived_ms, state.clock_ms)
                continue
            if budget.extra_work <= 0 and (has_spent or self._is_costly(record)):
                return records[at:]
            if not may_wait and pipeline.ensemble and (fit := pipeline.ensemble.awaited_fit):
                self.awaited_fit = fit
                return records[at:]
            if not self._join.ripen(record.time_ms, state.tick_ms, budget, outputs):
                return records[at:]
            if record.time_ms > state.clock_ms:
                state.clock_ms = record.time_ms
                state.arrived_ms = max(state.arrived_ms, record.time_ms)
                self._store.clear_expired(state.clock_ms, budget)
            try:
                if isinstance(record, Event):
                    self._join.on_event(record, outputs)
                elif isinstance(record, Label):
                    self._join.on_label(record)
                elif record.action == "reset":
                    self.is_reset = self._commands.reset(record, budget, outputs)
                    return records[at + self.is_reset :]
                else:
                    self._commands.run(record, outputs)
            except BadRecordError as error:
                outputs.dead_letters.append(DeadLetter(record.source, str(error)))
            if pipeline.extra_work:
                budget.extra_work -= pipeline.extra_work
                pipeline.extra_work = 0
                has_spent = True
            while state.queue.size > max_ids:
                if self._store.drop_oldest():
                    cause = record.request if isinstance(record, Command) else record.id
                    pipeline.alerts.waiting_cap(cause, state.clock_ms, max_ids)
        return []

    def catch_up(self, tick_ms: int, budget: WorkBudget, outputs: Outputs) -> bool:
        """Do what is due at a tick. Returns whether all ripe events have been learned; until then
        nothing may expire."""
        state = self.state
        state.tick_ms = max(state.tick_ms, tick_ms)
        if is_done := self._join.ripen(NO_RECORD_MS, state.tick_ms, budget, outputs):
            self._store.clear_expired(max(state.tick_ms, state.clock_ms), budget)
        return is_done

    def size_bytes(self) -> int:
        return self.pipeline.size_bytes()

    def finish(self, outputs: Outputs) -> None:
        """Answer what is still open, and write the state."""
        outputs.predictions += self.pipeline.take_predictions()
        outputs.alerts += self.pipeline.take_alerts()
        self._store.save()
        self.pipeline.save()

    def _is_costly(self, record: Event | Label | Command) -> bool:
        if isinstance(record, Event):
            return record.explain or self._own.reasons
        return isinstance(record, Command)
