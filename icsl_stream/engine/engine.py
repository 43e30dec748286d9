"""The step function over many streams."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

from msgspec import Struct

from icsl_stream.engine.cache import Cache
from icsl_stream.engine.head import Head
from icsl_stream.engine.ledger import Allowance, Ledger
from icsl_stream.engine.store import Changes, Draft, Section, Shelf, Store
from icsl_stream.engine.stream import Stream
from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Event, Label, Tick
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.factory import ModelFactory
from icsl_stream.models.guarded import Guarded
from icsl_stream.models.large.together import together
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings

FORMAT_VERSION = 2
EXPIRIES_PER_STEP = 40_000


class Preamble(Struct, array_like=True):
    version: int = FORMAT_VERSION
    tick_ms: int = 0


@dataclass(frozen=True)
class Step:
    changes: Changes
    outputs: Outputs
    counts: dict[str, Counts]  # of the streams that changed


class Engine:
    """Turns ordered records into state changes and outputs.

    It only reads the store: apply each step's changes before the next step. A stream's clock is
    the latest time of its own records and of the ticks, so streams may overtake each other.

    >>> from icsl_stream.engine.store import MemoryStore
    >>> from icsl_stream.models.builtin.model import BuiltinModel
    >>> engine = Engine(MemoryStore(), Settings(), lambda *_: BuiltinModel())
    >>> records = [Event("s", 1, {"x": 0.5}), Label("s", 1, "up"), Event("s", 2, {"x": 0.7})]
    >>> [prediction.label for prediction in engine.step(records).outputs.predictions]
    [None, 'up']
    """

    def __init__(
        self, store: Store, settings: Settings, make_model: ModelFactory, cache: Cache | None = None
    ) -> None:
        """Engines that share a `cache` must run in one thread, and have no stream in common."""
        self.cache = cache or Cache(settings.cache_mb << 20)
        self._settings, self._make_model = settings, make_model
        self._draft = Draft(store)
        self._preambles = Shelf(self._draft, Section.ENGINE, "")
        self._preamble = self._preambles.get(Preamble) or Preamble()
        if self._preamble.version != FORMAT_VERSION:
            raise StoredFormatError("the state table", self._preamble.version, FORMAT_VERSION)
        self._due_ms: dict[str, float] = {}  # when each stream's oldest id expires
        self._expiring: set[str] = set()
        for head in self._heads():
            self._plan_expiry(head)

    @property
    def is_expiring(self) -> bool:
        """Whether more ids have expired than the last step could clear away."""
        return bool(self._expiring)

    @property
    def is_behind(self) -> bool:
        return False

    def counts(self) -> dict[str, Counts]:
        return {head.stream: head.counts for head in self._heads()}

    def step(self, records: Iterable[Any]) -> Step:
        outputs, counts, allowance = Outputs(), {}, Allowance(EXPIRIES_PER_STEP)
        groups = self._by_stream(records, outputs)

        def run(name: str) -> None:
            stream = self.cache.take(name) or self._load(name)
            stream.handle(groups[name], allowance)
            stream.finish(self._preamble.tick_ms, allowance, outputs)
            self.cache.keep(name, stream)
            self._plan_expiry(stream.head)
            counts[name] = stream.head.counts

        # Those in RAM go first, or loading the others would push them out just before their turn.
        together(run, sorted(groups, key=self.cache.lacks))
        for name in list(self._expiring):
            if not allowance.ids:
                break
            head = self._clear_expired(name, allowance, outputs)
            self._plan_expiry(head)
            counts[name] = head.counts
        self.cache.make_room()
        return Step(self._draft.take_changes(), outputs, counts)

    def unload(self) -> None:
        """Take this engine's streams out of the cache."""
        for name in self._due_ms:
            self.cache.take(name)

    def _by_stream(
        self, records: Iterable[Event | Label | Tick], outputs: Outputs
    ) -> dict[str, list[Event | Label]]:
        """Streams are independent, so each runs in one go and few need be in RAM."""
        groups: dict[str, list[Event | Label]] = {}
        tick_ms, limit = self._preamble.tick_ms, self._settings.max_streams
        for record in records:
            if isinstance(record, Tick):
                tick_ms = max(tick_ms, record.time_ms)
                continue
            if record.time_ms < tick_ms:
                record.time_ms = tick_ms
            if record.stream in groups:
                groups[record.stream].append(record)
            elif record.stream in self._due_ms or len(self._due_ms) < limit:
                self._due_ms.setdefault(record.stream, inf)
                groups[record.stream] = [record]
            else:
                reason = f"a new stream would pass the limit of {limit} streams (max_streams)"
                outputs.dead_letters.append(DeadLetter(record.source, reason))
        if tick_ms > self._preamble.tick_ms:
            self._preamble.tick_ms = tick_ms
            self._expiring.update(name for name, due in self._due_ms.items() if due < tick_ms)
        self._preambles.put(self._preamble)
        return groups

    def _load(self, name: str) -> Stream:
        settings = self._settings.of_stream(name)
        return Stream(
            self._draft, name, settings, Guarded(lambda: self._make_model(name, settings))
        )

    def _clear_expired(self, name: str, allowance: Allowance, outputs: Outputs) -> Head:
        """An idle stream's memory and model are not loaded for this."""
        if stream := self.cache.peek(name):
            stream.finish(self._preamble.tick_ms, allowance, outputs)
            return stream.head
        heads = Shelf(self._draft, Section.HEAD, name)
        head = heads.get(Head) or Head(name)
        ledger = Ledger(self._draft, head, self._settings.of_stream(name).label_wait_ms)
        ledger.clear_expired(max(self._preamble.tick_ms, head.clock_ms), allowance)
        ledger.save()
        heads.put(head)
        return head

    def _plan_expiry(self, head: Head) -> None:
        name, oldest_ms = head.stream, head.queue.oldest_ms
        wait_ms = self._settings.of_stream(name).label_wait_ms
        self._due_ms[name] = due_ms = inf if oldest_ms is None else oldest_ms + wait_ms
        if due_ms < max(head.clock_ms, self._preamble.tick_ms):
            self._expiring.add(name)
        else:
            self._expiring.discard(name)

    def _heads(self) -> Iterator[Head]:
        return (unpack(value, Head) for _, value in self._draft.store.scan(Section.HEAD.value))
