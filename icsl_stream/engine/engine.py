"""The step function over many streams."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct

from icsl_stream.engine.head import Head
from icsl_stream.engine.store import Changes, Draft, Section, Shelf, Store
from icsl_stream.engine.stream import Stream, wait_ms
from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Event, Label, Tick
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.factory import ModelFactory
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings

FORMAT_VERSION = 1


class Preamble(Struct, array_like=True):
    version: int = FORMAT_VERSION
    clock_ms: int = 0


@dataclass(frozen=True)
class Step:
    changes: Changes
    outputs: Outputs
    counts: dict[str, Counts]  # of the streams that changed


class Engine:
    """Turns ordered records into state changes and outputs.

    It only reads the store: apply each step's changes before the next step. Its clock is the
    latest record time so far.

    >>> from icsl_stream.engine.store import MemoryStore
    >>> from icsl_stream.models.builtin.model import BuiltinModel
    >>> engine = Engine(MemoryStore(), Settings(), lambda *_: BuiltinModel())
    >>> records = [Event("s", 1, {"x": 0.5}), Label("s", 1, "up"), Event("s", 2, {"x": 0.7})]
    >>> [prediction.label for prediction in engine.step(records).outputs.predictions]
    [None, 'up']
    """

    def __init__(self, store: Store, settings: Settings, make_model: ModelFactory) -> None:
        self.cache_bytes = settings.cache_mb << 20
        self._settings, self._make_model = settings, make_model
        self._draft = Draft(store)
        self._preambles = Shelf(self._draft, Section.ENGINE, "")
        self._preamble = self._preambles.get(Preamble) or Preamble()
        if self._preamble.version != FORMAT_VERSION:
            raise StoredFormatError("the state table", self._preamble.version, FORMAT_VERSION)
        self._oldest_ms = {head.stream: head.queue.oldest_ms for head in self._heads()}
        self._cache: dict[str, tuple[Stream, int]] = {}  # least recently used first, with sizes
        self._cached_bytes = 0

    def counts(self) -> dict[str, Counts]:
        return {head.stream: head.counts for head in self._heads()}

    def step(self, records: Iterable[Event | Label | Tick]) -> Step:
        outputs, counts = Outputs(), {}
        for name, timed in self._by_stream(records, outputs).items():
            stream = self._take(name)
            for record, now_ms in timed:
                if isinstance(record, Tick):
                    stream.expire(now_ms)
                else:
                    stream.handle(record, now_ms)
            stream.finish(outputs)
            counts[name], self._oldest_ms[name] = stream.head.counts, stream.head.queue.oldest_ms
            self._keep(name, stream)
        self._preambles.put(self._preamble)
        return Step(self._draft.take_changes(), outputs, counts)

    def _by_stream(
        self, records: Iterable[Event | Label | Tick], outputs: Outputs
    ) -> dict[str, list[tuple[Event | Label | Tick, int]]]:
        """Streams are independent, so each runs in one go and only one need be in RAM."""
        groups: dict[str, list[tuple[Event | Label | Tick, int]]] = defaultdict(list)
        now_ms, limit = self._preamble.clock_ms, self._settings.max_streams
        for record in records:
            now_ms = max(now_ms, record.time_ms)
            if isinstance(record, Tick):
                for name in dict.fromkeys([*groups, *self._overdue(now_ms)]):
                    groups[name].append((record, now_ms))
            elif record.stream in self._oldest_ms or len(self._oldest_ms) < limit:
                self._oldest_ms.setdefault(record.stream, None)
                groups[record.stream].append((record, now_ms))
            else:
                reason = f"a new stream would pass the limit of {limit} streams (max_streams)"
                outputs.dead_letters.append(DeadLetter(record.source, reason))
        self._preamble.clock_ms = now_ms
        return groups

    def _overdue(self, now_ms: int) -> Iterator[str]:
        for name, since_ms in self._oldest_ms.items():
            if since_ms is not None and since_ms + wait_ms(self._settings.of_stream(name)) < now_ms:
                yield name

    def _take(self, name: str) -> Stream:
        if name in self._cache:
            stream, size = self._cache.pop(name)
            self._cached_bytes -= size
            return stream
        settings = self._settings.of_stream(name)
        return Stream(self._draft, name, settings, self._make_model(name, settings))

    def _keep(self, name: str, stream: Stream) -> None:
        size = stream.learner.size_bytes()
        while self._cache and self._cached_bytes + size > self.cache_bytes:
            self._take(next(iter(self._cache)))
        self._cache[name] = stream, size
        self._cached_bytes += size

    def _heads(self) -> Iterator[Head]:
        return (unpack(value, Head) for _, value in self._draft.store.scan(Section.HEAD.value))
