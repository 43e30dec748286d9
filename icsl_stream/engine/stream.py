"""One stream: its records in order, and the passing of time between them."""

from icsl_stream.engine.backlog import Record
from icsl_stream.engine.join import Join
from icsl_stream.engine.keeper import Keeper
from icsl_stream.engine.ledger import Allowance, Ledger
from icsl_stream.engine.predictor import Predictor
from icsl_stream.engine.scoreboard import Scoreboard
from icsl_stream.engine.store import Draft
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.protocol import Model
from icsl_stream.settings import StreamSettings


class Stream:
    def __init__(self, draft: Draft, name: str, settings: StreamSettings, model: Model) -> None:
        self._predictor = predictor = Predictor(draft, name, settings, model)
        self.head = predictor.head
        predictor.observers.append(Scoreboard(draft, self.head, predictor.learner))
        self._max_ids = settings.max_ids
        self._ledger = Ledger(draft, self.head, settings.label_wait_ms)
        self._join = Join(predictor, self._ledger, settings)
        self._keeper = Keeper(predictor, self._ledger, settings)
        self.is_reset = False  # then it takes no more records, and its state is to be deleted

    def handle(self, records: list[Record], allowance: Allowance, outputs: Outputs) -> list[Record]:
        """Returns the records that must wait for the next step."""
        head, queue, join = self.head, self.head.queue, self._join
        for at, record in enumerate(records):
            if record.time_ms > head.clock_ms or not at:
                head.clock_ms = max(head.clock_ms, record.time_ms)
                if not self.catch_up(head.clock_ms, allowance, outputs):
                    return records[at:]
            try:
                if isinstance(record, Event):
                    join.on_event(record, head.clock_ms, outputs)
                elif isinstance(record, Label):
                    join.on_label(record, head.clock_ms)
                elif record.action == "reset":
                    self.is_reset = self._keeper.reset(record, allowance, outputs)
                    return records[at + self.is_reset :]
                else:
                    self._keeper.obey(record, head.clock_ms, outputs)
            except BadRecordError as error:
                outputs.dead_letters.append(DeadLetter(record.source, str(error)))
            while queue.size > self._max_ids:
                if self._ledger.drop_oldest():
                    cause = record.id if isinstance(record, Event | Label) else record.request
                    self._predictor.alerts.waiting_cap(cause, head.clock_ms, self._max_ids)
        return []

    def catch_up(self, now_ms: int, allowance: Allowance, outputs: Outputs) -> bool:
        """Returns whether all that is due has been learned. Until then nothing may expire."""
        if is_done := self._join.ripen(now_ms, allowance, outputs):
            self._ledger.clear_expired(now_ms, allowance)
        return is_done

    def size_bytes(self) -> int:
        return self._predictor.size_bytes()

    def finish(self, outputs: Outputs) -> None:
        """Answer what is still open, and write the state."""
        outputs.predictions += self._predictor.take_predictions()
        outputs.alerts += self._predictor.alerts.take()
        self._ledger.save()
        self._predictor.save()
