"""The step function over many streams."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from msgspec import Struct

from icsl_stream.batching import run_batched
from icsl_stream.engine.cache import StreamCache
from icsl_stream.engine.join.store import JoinStore, WorkBudget
from icsl_stream.engine.state.backlog import Backlog, Record
from icsl_stream.engine.state.migration import read_stream_state
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import (
    Changes,
    Section,
    StateNamespace,
    StateTransaction,
    Store,
)
from icsl_stream.engine.stream import Stream
from icsl_stream.engine.timers import StreamTimers
from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Tick
from icsl_stream.messages.outputs import DeadLetter, Outputs, Reply
from icsl_stream.models.factory import ModelFactory
from icsl_stream.models.guarded import Guarded
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings

FORMAT_VERSION = 3
MIGRATED_VERSION = 2  # see migration.py
EXPIRIES_PER_STEP = 40_000
EXTRA_WORK_PER_STEP = 2000  # in labels learned: about what a whole batch of plain records takes
WOKEN_PER_STEP = 64  # streams that are loaded only because their events have ripened


class Preamble(Struct, array_like=True):
    """What is stored for a whole table."""

    version: int = FORMAT_VERSION
    tick_ms: int = 0


@dataclass
class Step:
    """What one call of `Engine.step` has come to."""

    changes: Changes = field(default_factory=dict)
    outputs: Outputs = field(default_factory=Outputs)
    counts: dict[str, Counts] = field(default_factory=dict)  # of the streams that changed
    removed: list[str] = field(default_factory=list)  # empty streams that gave up their places


class Engine:
    """Turns ordered records into state changes and outputs.

    It only reads the store: apply each step's changes before the next step. Each stream has its
    own clock, so streams may overtake each other.

    >>> from icsl_stream.engine.state.transaction import MemoryStore
    >>> from icsl_stream.messages.inputs import Event, Label
    >>> from icsl_stream.models.factory import local_models
    >>> engine = Engine(MemoryStore(), Settings(), local_models(Settings()))
    >>> records = [Event("s", 1, {"x": 0.5}), Label("s", 1, "up"), Event("s", 2, {"x": 0.7})]
    >>> [prediction.label for prediction in engine.step(records).outputs.predictions]
    [None, 'up']
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        make_model: ModelFactory,
        cache: StreamCache | None = None,
        *,
        waits_for_trees: bool = True,
    ) -> None:
        """Engines that share a `cache` must run in one thread, and have no stream in common.

        Unless it `waits_for_trees`, a stream that gets ahead of their fit is held up, and the
        others go on.
        """
        self._waits_for_trees = waits_for_trees
        self.cache = cache or StreamCache(settings.cache_mb << 20)
        self._settings = settings
        self._make_model = make_model
        self._transaction = StateTransaction(store)
        self._preambles = StateNamespace(self._transaction, Section.ENGINE, "")
        stored = self._preambles.get(Preamble) or Preamble()
        if stored.version not in (FORMAT_VERSION, MIGRATED_VERSION):
            raise StoredFormatError("the state table", stored.version, FORMAT_VERSION)
        self._tick_ms = stored.tick_ms
        self._timers = StreamTimers()
        self._backlog = Backlog(self._transaction)
        self._streams = self._timers.expiry.until_ms
        self._empty: set[str] = set()
        for state in self._states():
            self._plan(state)

    @property
    def has_work_due(self) -> bool:
        """Whether more has come due than the last step could do."""
        due = chain(self._timers.expiry.passed, self._timers.ripening.passed, self.held_up)
        return not all(map(self._awaits_trees, due))

    @property
    def held_up(self) -> Collection[str]:
        """The streams whose records wait behind a long job. Further ones would only join them."""
        return self._backlog.streams.keys()

    def counts(self) -> dict[str, Counts]:
        return {state.stream: state.counts for state in self._states()}

    def step(self, records: Iterable[Record | Tick]) -> Step:
        step = Step()
        groups = self._by_stream(records)
        newcomers = {name: groups.pop(name) for name in list(groups) if name not in self._streams}
        held_up = list(self.held_up)
        ripening = self._timers.ripening.passed

        # Streams that are held up have a budget of their own, so that neither kind starves.
        budget = WorkBudget(EXPIRIES_PER_STEP, EXTRA_WORK_PER_STEP)
        if held_up:
            turns = (
                name
                for name in held_up
                if name in groups or not (budget.is_spent or self._awaits_trees(name))
            )
            self._run_all(turns, groups, budget, step)

        budget = WorkBudget(EXPIRIES_PER_STEP, EXTRA_WORK_PER_STEP)
        woken = islice(ripening.difference(held_up), WOKEN_PER_STEP)
        # Those in RAM go first, or loading the others would push them out just before their turn.
        names = sorted(dict.fromkeys([*groups, *woken]), key=self.cache.lacks)
        self._run_all(names, groups, budget, step)
        # New streams come last, since others may have just become empty.
        if admitted := [name for name, own in newcomers.items() if self._admit(name, own, step)]:
            self._run_all(admitted, newcomers, budget, step)

        for name in self._timers.expiry.passed.difference(ripening, self.held_up):
            if budget.ids <= 0:
                break
            self._note(self._clear_expired(name, budget, step.outputs), step)
        self.cache.make_room()
        self._preambles.put(Preamble(FORMAT_VERSION, self._tick_ms))
        step.changes = self._transaction.take_changes()
        return step

    def unload(self) -> None:
        """Take this engine's streams out of the cache."""
        for name in self._streams:
            self.cache.take(name)

    def _by_stream(self, records: Iterable[Record | Tick]) -> dict[str, list[Record]]:
        """Streams are independent, so each runs in one go and few need be in RAM. Each gets the
        arrivals that bear on its records."""
        groups: dict[str, list[Record]] = {}
        told: dict[str, Arrival] = {}
        tick_ms = self._tick_ms
        arrival = Arrival(0, tick_ms)
        for record in records:
            if isinstance(record, Tick):
                tick_ms = max(tick_ms, record.time_ms)
                arrival = Arrival(arrival.arrived_ms, max(arrival.tick_ms, tick_ms))
            elif isinstance(record, Arrival):
                arrival = Arrival(record.arrived_ms, max(record.tick_ms, tick_ms))
            elif told.get(record.stream) is arrival:
                groups[record.stream].append(record)
            else:
                told[record.stream] = arrival
                groups.setdefault(record.stream, []).extend((arrival, record))
        if tick_ms > self._tick_ms:
            self._tick_ms = tick_ms
            self._timers.advance(tick_ms)
        return groups

    def _admit(self, name: str, records: list[Record], step: Step) -> bool:
        """Start a stream, and refuse those of its records that cannot start one."""
        limit = self._settings.max_streams
        outputs = step.outputs
        for at, record in enumerate(records):
            if isinstance(record, Arrival):
                continue
            if isinstance(record, Command) and record.action != "import":
                reason = f"there is no stream {name!r}"
            elif len(self._streams) >= limit and not self._remove_empty_stream(step):
                reason = f"a new stream would pass the limit of {limit} streams (max_streams)"
            else:
                records[:at] = [each for each in records[:at] if isinstance(each, Arrival)]
                self._timers.plan(StreamState(name), self._settings.of_stream(name), self._tick_ms)
                return True
            if isinstance(record, Command):
                outputs.replies.append(Reply(record.request, {"error": reason}))
            else:
                outputs.dead_letters.append(DeadLetter(record.source, reason))
        return False

    def _remove_empty_stream(self, step: Step) -> bool:
        """Returns whether there was one."""
        if (name := min(self._empty.difference(self.held_up), default=None)) is None:
            return False
        self.cache.take(name)
        self._delete(name)
        self._timers.remove(name)
        self._empty.remove(name)
        step.counts.pop(name, None)
        step.removed.append(name)
        return True

    def _run_all(
        self, names: Iterable[str], groups: dict[str, list[Record]], budget: WorkBudget, step: Step
    ) -> None:
        def run(name: str) -> None:
            self._note(self._run(name, groups.pop(name, []), budget, step.outputs), step)

        run_batched(run, names)

    def _run(
        self, name: str, new: list[Record], budget: WorkBudget, outputs: Outputs
    ) -> StreamState:
        # One that is loaded fits its trees anew. If it did not wait, it might never get further.
        may_wait = self._waits_for_trees or self.cache.lacks(name) or not self.cache.is_shared
        stream = self.cache.take(name) or self._load(name)
        state = stream.state
        left = stream.handle(self._backlog.read(name) + new, budget, outputs, may_wait=may_wait)
        if not left and not stream.is_reset:
            stream.catch_up(self._tick_ms, budget, outputs)
        stream.finish(outputs)
        if stream.is_reset:
            self._delete(name)
            state = StreamState(name, Counts(), state.clock_ms, state.tick_ms, state.arrived_ms)
            StateNamespace(self._transaction, Section.STREAM, name).put(state)
        else:
            self.cache.keep(name, stream)
        self._backlog.write(name, left, is_tail=not (new or stream.is_reset))
        return state

    def _awaits_trees(self, name: str) -> bool:
        stream = self.cache.peek(name)
        return bool(stream and stream.awaited_fit and not stream.awaited_fit.done())

    def _load(self, name: str) -> Stream:
        own = self._settings.of_stream(name)
        model = Guarded(lambda: self._make_model(name, own))
        return Stream(self._transaction, name, self._settings, model)

    def _delete(self, name: str) -> None:
        for section in set(Section) - {Section.ENGINE}:
            StateNamespace(self._transaction, section, name).clear()

    def _clear_expired(self, name: str, budget: WorkBudget, outputs: Outputs) -> StreamState:
        """An idle stream's memory and model are not loaded for this, and one in RAM stays idle."""
        if stream := self.cache.peek(name):
            stream.catch_up(self._tick_ms, budget, outputs)
            stream.finish(outputs)
            return stream.state
        states = StateNamespace(self._transaction, Section.STREAM, name)
        state = read_stream_state(states.get_packed() or b"")
        store = JoinStore(self._transaction, state, self._settings.of_stream(name))
        store.clear_expired(max(self._tick_ms, state.clock_ms), budget)
        store.save()
        states.put(state)
        return state

    def _note(self, state: StreamState, step: Step) -> None:
        self._plan(state)
        step.counts[state.stream] = state.counts

    def _plan(self, state: StreamState) -> None:
        self._timers.plan(state, self._settings.of_stream(state.stream), self._tick_ms)
        # It may still have tombstones of ids, and one step must be able to delete them all.
        if state.is_empty and state.queue.size <= EXPIRIES_PER_STEP:
            self._empty.add(state.stream)
        else:
            self._empty.discard(state.stream)

    def _states(self) -> Iterator[StreamState]:
        return (
            read_stream_state(value)
            for _, value in self._transaction.store.scan(Section.STREAM.value)
        )
