"""The ids that a stream remembers, on disk, until they expire."""

from dataclasses import dataclass

from msgspec import structs

from icsl_stream.engine.join.entry import JoinEntry, JoinStage
from icsl_stream.engine.join.expiry_queue import ExpiryQueue, QueuedId
from icsl_stream.engine.join.ripening import RipeningQueue, RipeningState
from icsl_stream.engine.state.migration import read_entry
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.settings import StreamSettings


@dataclass(slots=True)
class WorkBudget:
    """What one step may still do of the jobs that can be long.

    A step's changes are held in RAM, and other streams wait for it.
    """

    ids: int  # to clear away, or to ripen
    extra_work: int  # see `StreamPipeline.extra_work`

    @property
    def is_spent(self) -> bool:
        return self.ids <= 0 or self.extra_work <= 0


class JoinStore:
    """A stream's join entries, and the queues in which they expire and ripen.

    Entries that it hands out can be changed in place until `save`. An entry's age alone says
    whether it has expired, so clearing away may lag behind.
    """

    def __init__(
        self, transaction: StateTransaction, stream_state: StreamState, settings: StreamSettings
    ) -> None:
        self._stream_state = stream_state
        self._counts = stream_state.counts
        self._wait_ms = settings.label_wait_ms
        self._after_ms = settings.default_after_ms
        self._entries = StateNamespace(transaction, Section.ID, stream_state.stream)
        self._expiry_pages = StateNamespace(transaction, Section.QUEUE, stream_state.stream)
        self._expiry = ExpiryQueue(self._expiry_pages, stream_state.queue)
        self._ripening_pages = StateNamespace(transaction, Section.RIPENING, stream_state.stream)
        state = stream_state.ripening or RipeningState()
        self._ripening = RipeningQueue(self._ripening_pages, state, self._after_ms)
        self._open: dict[str, JoinEntry | None] = {}

    def find(self, key: str, now_ms: int) -> JoinEntry | None:
        entry = self._get(key)
        while entry and (entry.renewed_ms or entry.since_ms) + self._wait_ms < now_ms:
            entry = self._lapse(key, entry)
        return entry

    def add(self, key: str, entry: JoinEntry, arrived_ms: int) -> JoinEntry:
        self._open[key] = entry
        entry.since_ms = arrived_ms
        entry.page = self._expiry.push(QueuedId(key, arrived_ms))
        return entry

    def clear_expired(self, now_ms: int, budget: WorkBudget) -> None:
        queue = self._expiry.queue
        limit_ms = now_ms - self._wait_ms
        while queue.oldest_ms is not None and queue.oldest_ms < limit_ms and budget.ids > 0:
            budget.ids -= 1
            queued = self._expiry.pop()
            if not (entry := self._entry_of(queued)):
                continue
            if entry.renewed_ms > entry.since_ms:
                self.add(queued.key, entry, entry.renewed_ms)
            else:
                self._lapse(queued.key, entry)

    def drop_oldest(self) -> bool:
        """Returns whether it was still waiting for its partner."""
        queued = self._expiry.pop()
        if not (entry := self._entry_of(queued)):
            return False
        self._expire(queued.key, entry)
        for band in self._ripening.bands():
            while (first := self._ripening.peek(band)) and not self._waiting_entry_of(first):
                self._ripening.pop(band)
        return entry.stage in (JoinStage.WAITING, JoinStage.LABEL_ONLY)

    def drop_all(self, budget: WorkBudget) -> bool:
        """Returns whether the budget sufficed."""
        while self._expiry.queue.size and budget.ids > 0:
            budget.ids -= 1
            self.drop_oldest()
        return not self._expiry.queue.size

    def start_ripening(self, budget: WorkBudget) -> bool:
        """Queue the events that were waiting before. Returns whether the budget sufficed."""
        if not (state := self._stream_state.ripening):
            self._expiry.save()
            state = self._stream_state.ripening = RipeningState(
                {}, structs.replace(self._expiry.queue)
            )
            self._ripening = RipeningQueue(self._ripening_pages, state, self._after_ms)
        if state.unsorted:
            unsorted = ExpiryQueue(self._expiry_pages, state.unsorted)
            while state.unsorted.size:
                if budget.ids <= 0:
                    return False
                budget.ids -= 1
                queued = unsorted.pop(deletes=False)
                if (entry := self._entry_of(queued)) and entry.stage is JoinStage.WAITING:
                    self.add_to_ripening(queued.key, entry, entry.renewed_ms or entry.since_ms)
            state.unsorted = None
        return True

    def add_to_ripening(self, key: str, entry: JoinEntry, arrived_ms: int) -> None:
        assert entry.event, "only events ripen"
        entry.ripening_page = self._ripening.push(QueuedId(key, entry.event.time_ms, arrived_ms))

    def first_ripe(self, record_ms: int, tick_ms: int) -> int | None:
        """Something for `pop_ripe`, if an event is ripe."""
        return self._ripening.first_ripe(record_ms, tick_ms)

    def pop_ripe(self, band: int) -> tuple[str, JoinEntry | None]:
        """The entry is None if the event waits no longer."""
        queued = self._ripening.pop(band)
        return queued.key, self._waiting_entry_of(queued)

    def read_from(self, page: int, most: int) -> tuple[list[tuple[str, JoinEntry]], int | None]:
        """About `most` entries from a page of the expiry queue on, and the next page if any.

        Changes to these entries need not be saved.
        """
        self._expiry.save()
        queue = self._expiry.queue
        keys: list[str] = []
        page = max(page, queue.first)
        while page < queue.end and len(keys) < most:
            keys += [queued.key for queued in self._expiry_pages.get(list[QueuedId], page) or []]
            page += 1
        entries = [(key, self._open[key] if key in self._open else self._read(key)) for key in keys]
        return [(key, e) for key, e in entries if e], page if page < queue.end else None

    def erase(self, key: str) -> JoinEntry | None:
        if entry := self._get(key):
            self._remove(key, entry)
            self._expiry.blank(key, [entry.page])
            self._ripening.blank(key, entry.ripening_page)
        return entry

    def save(self) -> None:
        self._entries.update(self._open)
        self._open = {}
        self._expiry.save()
        self._ripening.save()

    def _get(self, key: str) -> JoinEntry | None:
        if key in self._open:
            return self._open[key]
        if entry := self._read(key):
            self._open[key] = entry
        return entry

    def _read(self, key: str) -> JoinEntry | None:
        stored = self._entries.get_packed(key)
        return read_entry(stored) if stored else None

    def _entry_of(self, queued: QueuedId) -> JoinEntry | None:
        """None if the id lapsed before it reached the front of the queue."""
        entry = self._get(queued.key)
        return entry if entry and entry.since_ms == queued.time_ms else None

    def _waiting_entry_of(self, queued: QueuedId) -> JoinEntry | None:
        entry = self._get(queued.key)
        if entry and entry.stage is JoinStage.WAITING and entry.event:
            return entry if entry.event.time_ms == queued.time_ms else None
        return None

    def _lapse(self, key: str, entry: JoinEntry) -> JoinEntry | None:
        self._expire(key, entry)
        if entry.stage is not JoinStage.WAITING:
            return None
        expired = JoinEntry(JoinStage.EXPIRED, is_reused=entry.is_reused)
        expired.record_digest = entry.record_digest
        expired.features_digest = entry.features_digest
        return self.add(key, expired, (entry.renewed_ms or entry.since_ms) + self._wait_ms)

    def _expire(self, key: str, entry: JoinEntry) -> None:
        self._remove(key, entry)
        self._counts.expired_events += entry.stage is JoinStage.WAITING
        self._counts.expired_labels += entry.held is not None

    def _remove(self, key: str, entry: JoinEntry) -> None:
        self._open[key] = None
        if entry.stage is JoinStage.WAITING:
            self._counts.pending -= 1
            self._counts.held_labels -= entry.held is not None
        elif entry.stage is JoinStage.LABEL_ONLY:
            self._counts.early_labels -= 1
