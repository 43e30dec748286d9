"""The step function over many streams."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf

from msgspec import Struct

from icsl_stream.engine.agenda import Agenda
from icsl_stream.engine.backlog import Backlog, Record
from icsl_stream.engine.cache import Cache
from icsl_stream.engine.head import Head
from icsl_stream.engine.ledger import Allowance, Ledger
from icsl_stream.engine.store import Changes, Draft, Section, Shelf, Store
from icsl_stream.engine.stream import Stream
from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Tick
from icsl_stream.messages.outputs import DeadLetter, Outputs, Reply
from icsl_stream.models.factory import ModelFactory
from icsl_stream.models.guarded import Guarded
from icsl_stream.models.large.together import together
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings

FORMAT_VERSION = 2
EXPIRIES_PER_STEP = 40_000
WOKEN_PER_STEP = 64  # streams that are loaded only because their events have ripened


class Preamble(Struct, array_like=True):
    version: int = FORMAT_VERSION
    tick_ms: int = 0


@dataclass(frozen=True)
class Step:
    changes: Changes
    outputs: Outputs
    counts: dict[str, Counts]  # of the streams that changed
    removed: Collection[str] = ()  # empty streams that have given up their places


class Engine:
    """Turns ordered records into state changes and outputs.

    It only reads the store: apply each step's changes before the next step. A stream's clock is
    the latest time of its own records and of the ticks, so streams may overtake each other.

    >>> from icsl_stream.engine.store import MemoryStore
    >>> from icsl_stream.messages.inputs import Event, Label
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
        self._agenda, self._backlog = Agenda(), Backlog(self._draft)
        self._streams = self._agenda.expiry.until_ms
        for head in self._heads():
            self._plan(head)

    @property
    def is_expiring(self) -> bool:
        """Whether more has come due than the last step could do."""
        return bool(self._agenda.expiry.passed or self._agenda.ripening.passed or self.held_up)

    @property
    def held_up(self) -> Collection[str]:
        """The streams whose records wait behind a long job. Further ones would only join them."""
        return self._backlog.streams

    def counts(self) -> dict[str, Counts]:
        return {head.stream: head.counts for head in self._heads()}

    def step(self, records: Iterable[Record | Tick | Arrival]) -> Step:
        outputs, allowance, heads = Outputs(), Allowance(EXPIRIES_PER_STEP), []
        groups, ripening = self._by_stream(records, outputs), self._agenda.ripening.passed
        names = dict.fromkeys([*self._backlog.streams, *groups, *islice(ripening, WOKEN_PER_STEP)])

        def run(name: str) -> None:
            own = self._backlog.take(name) + groups.get(name, [])
            heads.append(self._plan(self._run(name, own, allowance, outputs)))

        # Those in RAM go first, or loading the others would push them out just before their turn.
        together(run, sorted(names, key=self.cache.lacks))
        for name in self._agenda.expiry.passed - ripening - self._backlog.streams:
            if allowance.ids <= 0:
                break
            heads.append(self._plan(self._clear_expired(name, allowance, outputs)))
        self.cache.make_room()
        return Step(self._draft.take_changes(), outputs, {h.stream: h.counts for h in heads})

    def unload(self) -> None:
        """Take this engine's streams out of the cache."""
        for name in self._streams:
            self.cache.take(name)

    def _by_stream(
        self, records: Iterable[Record | Tick | Arrival], outputs: Outputs
    ) -> dict[str, list[Record]]:
        """Streams are independent, so each runs in one go and few need be in RAM."""
        groups: dict[str, list[Record]] = {}
        tick_ms, own_tick_ms = self._preamble.tick_ms, 0
        for record in records:
            if isinstance(record, Arrival):
                own_tick_ms = record.tick_ms
                continue
            if isinstance(record, Tick):
                tick_ms = max(tick_ms, record.time_ms)
                continue
            record.time_ms = max(record.time_ms, tick_ms, own_tick_ms)
            if record.stream in groups:
                groups[record.stream].append(record)
            elif record.stream in self._streams or self._admit(record, outputs):
                groups[record.stream] = [record]
        if tick_ms > self._preamble.tick_ms:
            self._preamble.tick_ms = tick_ms
            self._agenda.advance(tick_ms)
        self._preambles.put(self._preamble)
        return groups

    def _admit(self, first: Record, outputs: Outputs) -> bool:
        """Start a stream, or say why not."""
        if isinstance(first, Command) and first.action != "import":
            reason = f"there is no stream {first.stream!r}"
        elif len(self._streams) >= (limit := self._settings.max_streams):
            reason = f"a new stream would pass the limit of {limit} streams (max_streams)"
        else:
            self._streams[first.stream] = inf
            return True
        if isinstance(first, Command):
            outputs.replies.append(Reply(first.request, {"error": reason}))
        else:
            outputs.dead_letters.append(DeadLetter(first.source, reason))
        return False

    def _run(
        self, name: str, records: list[Record], allowance: Allowance, outputs: Outputs
    ) -> Head:
        stream = self.cache.take(name) or self._load(name)
        head, left = stream.head, stream.handle(records, allowance, outputs)
        if not left:
            stream.catch_up(max(self._preamble.tick_ms, head.clock_ms), allowance, outputs)
        stream.finish(outputs)
        if stream.is_reset:
            for section in set(Section) - {Section.ENGINE}:
                Shelf(self._draft, section, name).clear()
            Shelf(self._draft, Section.HEAD, name).put(head := Head(name, clock_ms=head.clock_ms))
        else:
            self.cache.keep(name, stream)
        self._backlog.keep(name, left)
        return head

    def _load(self, name: str) -> Stream:
        settings = self._settings.of_stream(name)
        return Stream(
            self._draft, name, settings, Guarded(lambda: self._make_model(name, settings))
        )

    def _clear_expired(self, name: str, allowance: Allowance, outputs: Outputs) -> Head:
        """An idle stream's memory and model are not loaded for this, and one in RAM stays idle."""
        if stream := self.cache.peek(name):
            stream.catch_up(max(self._preamble.tick_ms, stream.head.clock_ms), allowance, outputs)
            stream.finish(outputs)
            return stream.head
        heads = Shelf(self._draft, Section.HEAD, name)
        head = heads.get(Head) or Head(name)
        ledger = Ledger(self._draft, head, self._settings.of_stream(name).label_wait_ms)
        ledger.clear_expired(max(self._preamble.tick_ms, head.clock_ms), allowance)
        ledger.save()
        heads.put(head)
        return head

    def _plan(self, head: Head) -> Head:
        self._agenda.plan(head, self._settings.of_stream(head.stream), self._preamble.tick_ms)
        return head

    def _heads(self) -> Iterator[Head]:
        return (unpack(value, Head) for _, value in self._draft.store.scan(Section.HEAD.value))
