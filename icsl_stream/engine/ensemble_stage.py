"""Keeps a stream's long memory, refits the trees and effects to it, and blends their answers in."""

from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from hashlib import blake2b
from itertools import compress
from math import nan
from os import getpid
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from icsl_stream.constants import LabelValue
from icsl_stream.engine.corrections import Repair
from icsl_stream.engine.history_stage import HistoryBatch, HistoryStage
from icsl_stream.engine.state.event_state import EventId, EventState
from icsl_stream.engine.state.long_store import LongStore
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.history.layout import MAX_CLASSES, NO_SLOT, Layout, translated
from icsl_stream.memory.late_labels import TO_FIT, TO_JUDGE, LateLabels
from icsl_stream.memory.long_memory import pack_row_start
from icsl_stream.memory.rows import as_matrix
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.ensemble.effects import Effects
from icsl_stream.models.ensemble.forest import Forest, forest_of, score_by_trees
from icsl_stream.models.ensemble.selection import FIRST_GAINS, TrackRecord, Verdict, has_failed
from icsl_stream.models.ensemble.stack import Blender, Member, Stack, blend
from icsl_stream.models.ensemble.trees import Trees, class_rows, fit_cost, fit_trees
from icsl_stream.settings import StreamSettings
from icsl_stream.threads import one_thread

SCHEDULE, TREES = "schedule", "trees"  # the names under which the two are stored

# A refit is due once the labels have grown by this share, within these counts.
GROWTH = 0.12
REFIT_LABELS = 500, 25_000
LOG_SHARE = 1 / 8  # of the budget, for the rows that come between two refits
LONGEST_LAG = 2000  # events from the start of a fit of trees to its use: seconds, even when busy
# What each label earns towards the next fit of trees, in the units of `fit_cost`: from trees that
# save nothing to those that save a large share of the loss.
TREE_CREDIT = 5000, 40_000
LARGE_GAIN = 0.02
MATURE_DELAYS = 8  # trees are judged once the stream is so many times as long as its labels' delay
PROMPT_LABELS = 1000  # with a longer delay, the read-outs would notice a drift no sooner than trees
TRIAL_EVENTS = 512  # for which resting read-outs run, at least
READOUTS_REST = 16  # in multiples of their last trial
CHECKED_LABELS = 200  # at least, for a check of the stack
# Corrections have spoilt the history if there are so many, and a share of the rarest class's rows.
MISHAP_ROWS = 16
MISHAP_SHARE = 0.25
TELLING_FEATURES = 16  # that are tried for a prediction's reasons


@cache
def _fitting_thread(process_id: int) -> ThreadPoolExecutor:
    """One for all streams, so that fits take at most one core. A forked process needs its own."""
    return ThreadPoolExecutor(1, "trees")


class EnsembleSchedule(Struct, array_like=True):
    """When each thing is next due, and the stack. Counts are those of the history stage."""

    refit_at: int = REFIT_LABELS[0]  # labels
    stack: Stack | None = None
    merged_ms: int = 0  # the latest time of an event at a refit
    trees_at: int = 0  # events; if not 0, trees are being fitted, and will be used from then
    fitted_at: int = 0  # labels; when the last trees were started
    gains: dict[Member, float] = field(default_factory=FIRST_GAINS.copy)
    rests_readouts: bool = False
    trial_at: int = 0  # events; the start of the read-outs' present or next trial
    runs_readouts: bool = True
    checked: int = 0  # the index of the first row that the next check of the stack looks at
    judged_from: int = 0  # the index of the first row that the stack may be fitted to
    corrections: int = 0  # that were no habit, since the last repair
    misled: list[int] = field(default_factory=lambda: [0, 0])  # of the last mishap, as in `Repair`


class _Blending(NamedTuple):
    """A `Blender`, and what it was made from."""

    stack: Stack | None
    layout: Layout
    classes: list[LabelValue]
    blender: Blender


class EnsembleStage:
    """Runs the members that a stream needs, and combines their scores.

    Everything happens at fixed counts of events and labels, so that neither batching nor a restart
    changes a prediction. Trees are fitted in another thread meanwhile. All methods but those that
    take a batch need the pipeline's open events and labels to have been flushed.
    """

    def __init__(
        self,
        transaction: StateTransaction,
        stream_state: StreamState,
        history: HistoryStage,
        settings: StreamSettings,
    ) -> None:
        self._namespace = StateNamespace(transaction, Section.ENSEMBLE, stream_state.stream)
        self._stream_state = stream_state
        self._history = history
        self._settings = settings
        self._layout = history.layout
        self._store = LongStore(transaction, stream_state.stream, history.layout)
        first = EnsembleSchedule(history.labels + REFIT_LABELS[0])
        self._schedule = self._namespace.get(EnsembleSchedule, SCHEDULE) or first
        self._trees = self._namespace.get(list[Trees], TREES) or []  # the newest first
        self._forest: Forest | None = None  # of those trees and the layout, once it is needed
        self._blending: _Blending | None = None
        self._next_trees: Future[Trees | None] | None = None
        self._unsaved: dict[str, object] = {SCHEDULE: first} if self._schedule is first else {}
        self._effects: Effects | None = None
        self._rebuild_effects()
        if self._effects and self._late.are_labels_final:
            new = self._store.new_rows
            self._effects.learn(new, np.zeros(len(new)))
        if self._schedule.trees_at:
            self._start_trees()

    @property
    def runs_readouts(self) -> bool:
        return self._schedule.runs_readouts

    @property
    def needs_readouts(self) -> bool:
        """Whether they must run from now on, and not only for a trial."""
        return not self._schedule.rests_readouts

    @property
    def members(self) -> list[Member]:
        """Those whose scores count."""
        return self._schedule.stack.members if self._schedule.stack else [Member.READOUTS]

    @property
    def key_worth(self) -> dict[int, float]:
        return self._trees[0].worth if self._trees else {}

    @property
    def rows(self) -> int:
        return len(self._store.memory.rows) + len(self._store.new_rows)

    @property
    def awaited_fit(self) -> Future | None:
        """The fit of trees that the next event would have to wait for, if there is one."""
        fit = self._next_trees
        return fit if fit and self.is_due() and not fit.done() else None

    def telling_history(self) -> list[int]:
        """The places in a history vector of the features that the trees gain most from."""
        if Member.TREES not in self.members:
            return []
        trees = self._trees[0]
        layout = self._layout
        (gains,) = translated(trees.gains[None], trees.codes, layout.codes[: layout.input_count])
        return [at for at in np.argsort(-gains)[:TELLING_FEATURES].tolist() if gains[at] > 0]

    def is_due(self) -> bool:
        """Whether `advance` must come before the next event."""
        schedule = self._schedule
        if schedule.trees_at:
            return self._stream_state.encoded >= schedule.trees_at
        return self._history.labels >= schedule.refit_at

    def is_full(self) -> bool:
        """Whether so many labels have come without an event that `merge` cannot wait for one."""
        return self._history.labels - self._schedule.refit_at >= self._capacity() // 4 + 1000

    def advance(self, time_ms: int) -> None:
        """Do what is due before an event of this time."""
        if self._schedule.trees_at:
            self._use_next_trees()
        if self._history.labels >= self._schedule.refit_at:
            self._schedule.merged_ms = max(self._schedule.merged_ms, time_ms)
            self.merge()
            self._refit()

    def consult(self, batch: HistoryBatch) -> None:
        """Write the trees' and the effects' scores into the batch's history vectors."""
        # Unless labels are final, the effects learn only at a merge.
        limit = MAX_CLASSES if self._late.are_labels_final else 0
        steps = zip(batch.is_event, batch.slots, strict=True)
        slots = [NO_SLOT if is_event or slot >= limit else slot for is_event, slot in steps]
        times = batch.history
        if self._effects and len(times) < len(slots):
            times = self._history.read([event.history for event in batch.events])
        self._score(batch.x, times, np.array(batch.is_event), slots, batch.history)

    def scores_for(self, x: np.ndarray, history: np.ndarray) -> None:
        """Like `consult`, for made-up events, which leave no trace."""
        self._score(x, history, np.ones(len(x), bool), [NO_SLOT] * len(x), history)

    def blend(
        self, history: np.ndarray, readouts: np.ndarray | None, classes: list[LabelValue]
    ) -> np.ndarray:
        """Probabilities [events, classes]. The read-outs' scores are written into `history`."""
        stack = self._schedule.stack
        made = self._blending
        if not (
            made and made.stack is stack and made.layout is self._layout and made.classes == classes
        ):
            blender = Blender.of(stack, self._history.plan.slots_of(classes), self._layout)
            made = self._blending = _Blending(stack, self._layout, classes, blender)
        if readouts is None:
            shares = np.empty((len(history), len(classes)))
        else:
            shares = np.array(readouts, float, order="C")
        blend(made.blender, history, readouts is not None, shares)
        return shares

    def remember(self, batch: HistoryBatch) -> None:
        """Keep the scores with the batch's events, and add a row for each of its labels."""
        self._history.write(list(compress(batch.events, batch.is_event)), batch.history)
        rows = [
            self._row(batch.ids[at], batch.events[at], batch.x[at], slot, nan)
            for at, slot in enumerate(batch.slots)
            if 0 <= slot < MAX_CLASSES
        ]
        if rows:
            self._store.add(b"".join(rows))

    def amend(self, event_id: EventId, event: EventState, now_ms: int, is_habit: bool) -> None:
        """The event's label has changed, or been taken back."""
        (x,) = self._history.tracked(as_matrix([event.vector]))
        slot = event.class_slot if event.class_slot < MAX_CLASSES else NO_SLOT
        delay_s = nan
        if event.position >= 0 and (is_habit or self._settings.default_after):
            delay_s = max(0, now_ms - event.time_ms) / 1000
        self._store.amend(self._row(event_id, event, x, slot, delay_s))
        if not is_habit:
            self._schedule.corrections += 1
            self._note_change()
        if self._store.unmerged > self._capacity() // 2 + 1000:
            self.merge()

    def merge(self) -> None:
        """Bring the long memory up to date with the labels and the layout, within its budget."""
        self._merge()
        self._rebuild_effects()

    def follow_layout(self) -> None:
        """Adapt to a new layout, if there is one."""
        old = self._layout
        new = self._history.layout
        if old.version == new.version:
            return
        self._merge()
        if any(each.name_hash and each not in new.classes for each in old.classes):
            self._refit_at_once()
        else:
            self._rebuild_effects()

    def forget(self, keys: Collection[str], counted: set[int]) -> set[str]:
        """Remove the rows with these ids, and refit all without them. Returns the ids found.

        `counted` are the rows of the events that the caller has taken out of the history. The trees
        may know those although they have since been thinned out.
        """
        key_of = {_id_hash(key): key for key in keys}
        hashes = np.array(list(key_of), np.uint64)
        known = np.concatenate([each["id_hash"] for each in self._store.all_rows()])
        found = {key_of[each] for each in hashes[np.isin(hashes, known)].tolist()}
        if found or counted:
            self._merge()
            rows = self._store.memory.rows
            is_erased = np.isin(rows["id_hash"], hashes)
            expired = rows[is_erased & ~np.isin(rows["index"], list(counted))]
            for vector in self._history.vectors_of(expired["x"]):
                self._history.forget_vector(vector)
            self._erase(is_erased)
        return found

    def forget_where(self, vector: bytes) -> list[bytes]:
        """Likewise for the rows that share a value with this vector. Returns their vectors."""
        self._merge()
        x = self._store.memory.rows["x"]
        is_match = (x == self._history.tracked(as_matrix([vector]))).any(1)
        vectors = self._history.vectors_of(x[is_match])
        if vectors:
            self._erase(is_match)
        else:
            self._rebuild_effects()
        return vectors

    def slots_in_use(self) -> set[int]:
        return {
            slot for rows in self._store.all_rows() for slot in np.unique(rows["slot"]).tolist()
        }

    def repair(self, repair: Repair) -> None:
        """If the corrections are many, leave the stream to the read-outs until they have ended.
        Then refit, without the history that the wrong labels had spoilt."""
        first_row, events, is_open = repair
        schedule = self._schedule
        slots = np.concatenate(
            [each["slot"][each["labels_before"] > first_row] for each in self._store.all_rows()[:2]]
        )
        counts = np.bincount(slots, minlength=1)
        least = max(MISHAP_ROWS, MISHAP_SHARE * (counts.sum() - counts.max()))
        is_mishap = schedule.corrections >= least
        schedule.corrections *= is_open
        self._note_change()
        if is_mishap and is_open:
            self._give_up_stack()
        elif is_mishap:
            schedule.misled = [first_row, events]
            schedule.judged_from = 0
            schedule.checked = self._history.labels
            self._merge()
            memory = self._store.memory
            were_misled = self._were_misled(memory.rows["labels_before"], memory.rows["position"])
            memory.erase_history(were_misled, self._layout.from_labels)
            self._refit_at_once()

    def review(self, slots: np.ndarray) -> None:
        """At a refresh, check the stack, and say whether the read-outs run until the next one.

        `slots` has each class's slot.
        """
        schedule = self._schedule
        before = (schedule.runs_readouts, schedule.checked)
        self._check_stack()
        events = self._stream_state.encoded
        stack = schedule.stack
        if not (schedule.rests_readouts and stack and np.isin(slots, stack.slots).all()):
            schedule.runs_readouts = True
        elif not schedule.runs_readouts:
            if events >= schedule.trial_at:
                schedule.runs_readouts = True
                schedule.trial_at = events
        elif (tried := events - schedule.trial_at) >= TRIAL_EVENTS:
            schedule.runs_readouts = False
            schedule.trial_at = events + READOUTS_REST * min(tried, REFIT_LABELS[1])
        if before != (schedule.runs_readouts, schedule.checked):
            self._note_change()

    def save(self) -> None:
        self._store.save()
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def size_bytes(self) -> int:
        effects = self._effects.size_bytes() if self._effects else 0
        return self._store.size_bytes() + effects + sum(3 * len(each.text) for each in self._trees)

    def _score(
        self,
        x: np.ndarray,
        times: np.ndarray,
        is_event: np.ndarray,
        slots: list[int],
        history: np.ndarray,
    ) -> None:
        assert self._layout.version == self._history.layout.version, "compiled code checks no index"
        if self._effects:
            self._effects.follow(x, times, is_event, np.array(slots), history)
        if self._trees and len(history):
            self._forest = self._forest or forest_of(self._trees, self._layout)
            score_by_trees(self._forest, x, is_event, history)

    def _row(
        self, event_id: EventId, event: EventState, x: np.ndarray, slot: int, delay_s: float
    ) -> bytes:
        """A row of the long memory. `x` has the layout's columns."""
        history = self._history.values(event.history)
        if self._schedule.misled[1] and self._were_misled(event.labels_before, event.position):
            values = np.frombuffer(history, np.float16)
            history = np.where(self._layout.from_labels, np.float16(nan), values).tobytes()
        counts = event.position, event.labels_before, event.time_ms
        start = pack_row_start(event.long_row, _id_hash(str(event_id)), *counts, delay_s, slot)
        return start + x.tobytes() + history

    def _were_misled(self, labels_before: Any, position: Any) -> Any:
        """For one event, or for arrays of them."""
        first_row, events = self._schedule.misled
        return (labels_before > first_row) & (position >= 0) & (position < events)

    def _capacity(self) -> int:
        """How many rows the budget has room for."""
        return (self._settings.long_memory_mb << 20) // self._store.row_type.itemsize

    def _merge(self) -> None:
        schedule = self._schedule
        if schedule.trees_at:  # a restart could not fit them again once the memory has changed
            self._use_next_trees()
        if self._layout is not self._history.layout:
            self._layout = self._history.layout
            self._forest = None
        self._store.merge(self._layout)
        self._store.memory.shrink(int((1 - LOG_SHARE) * self._capacity()))
        schedule.refit_at = max(schedule.refit_at, self._history.labels)
        self._note_change()

    def _erase(self, is_erased: np.ndarray) -> None:
        memory = self._store.memory
        memory.remove(is_erased)
        self._refit_at_once()

    def _refit_at_once(self) -> None:
        schedule = self._schedule
        self._rebuild_effects()
        if self._trees:
            self._set_trees(None)
            schedule.trees_at = self._stream_state.encoded
            self._start_trees()
            self._use_next_trees()
        self._select()

    def _refit(self) -> None:
        """Fit a new stack, and start to fit new trees if they have earned it."""
        self._select()
        schedule = self._schedule
        labels = self._history.labels
        longest = max(REFIT_LABELS[0], min(REFIT_LABELS[1], LOG_SHARE * self._capacity()))
        interval = int(np.clip(GROWTH * labels, REFIT_LABELS[0], longest))
        schedule.refit_at = labels + interval
        cost = fit_cost(np.bincount(self._store.memory.rows["slot"], minlength=1), self._layout)
        credit = np.interp(schedule.gains[Member.TREES], (0, LARGE_GAIN), TREE_CREDIT)
        earned = credit * (labels + interval / 2 - schedule.fitted_at)
        if earned >= cost or not schedule.fitted_at:
            schedule.fitted_at = labels
            schedule.trees_at = self._stream_state.encoded + min(LONGEST_LAG, interval // 8)
            self._start_trees()

    @one_thread
    def _select(self) -> None:
        """Choose the members, and fit their stack."""
        schedule = self._schedule
        rows = self._store.memory.rows
        running = {
            Member.READOUTS: True,
            Member.TREES: bool(self._trees),
            Member.EFFECTS: bool(self._effects),
        }
        verdict = Verdict(None, set(), schedule.gains)
        if len(rows) and np.ptp(rows["slot"]):
            is_judged = rows["index"] >= schedule.judged_from
            verdict = TrackRecord(
                rows,
                lambda is_usable, most: self._late.sample(is_usable & is_judged, most, TO_JUDGE),
                self._layout,
            ).verdict(
                [member for member, runs in running.items() if runs],
                [Member.READOUTS] * schedule.rests_readouts,
                schedule.gains,
                is_mature=self._history.labels >= MATURE_DELAYS * self._delay(),
            )
        schedule.stack = verdict.stack
        schedule.gains = verdict.gains
        if Member.READOUTS in self.members:
            schedule.rests_readouts = False
        elif Member.READOUTS in verdict.unneeded and not schedule.rests_readouts:
            schedule.rests_readouts = True
            schedule.trial_at = self._stream_state.encoded - TRIAL_EVENTS
        if Member.TREES in verdict.unneeded:
            self._set_trees(None)

    def _rebuild_effects(self) -> None:
        """This follows every change to the memory."""
        self._effects = None
        memory = self._store.memory
        settings = self._settings
        default = settings.default_label
        slot = None if default is None else self._history.plan.slot_of(default)
        self._late = LateLabels(memory, self._schedule.merged_ms, slot, settings.default_after_ms)
        if len(memory.rows) >= REFIT_LABELS[0] // 2 and self._settings.has_history:
            counts = memory.class_counts()
            if Effects.suits(counts):
                sample = self._late.sample(np.ones(len(memory.rows), bool), None, TO_FIT)
                self._effects = Effects(sample, counts, self._layout)
        if not self._effects and Member.EFFECTS in self.members:
            self._give_up_stack()

    def _start_trees(self) -> None:
        rows = self._store.memory.rows
        self._next_trees = None
        if len(rows):
            most = class_rows(np.bincount(rows["slot"]), self._layout)
            sample = self._late.sample(np.ones(len(rows), bool), most, TO_FIT)
            if len(sample.rows):
                seed = self._schedule.trees_at
                last = self._trees[0] if self._trees else None
                thread = _fitting_thread(getpid())
                self._next_trees = thread.submit(fit_trees, sample, self._layout, seed, last)

    def _use_next_trees(self) -> None:
        self._set_trees(self._next_trees.result() if self._next_trees else None)
        self._next_trees = None
        self._schedule.trees_at = 0
        if not self._trees and Member.TREES in self.members:
            self._give_up_stack()
        self._note_change()

    def _set_trees(self, trees: Trees | None) -> None:
        """The fit before them stays too, since the mean of two is steadier. None drops both."""
        kept = [old for old in self._trees[:1] if trees and np.array_equal(old.slots, trees.slots)]
        self._trees = self._unsaved[TREES] = [trees, *kept] if trees else []
        self._forest = None

    def _check_stack(self) -> None:
        """After an abrupt drift, go back to the read-outs, which adapt within a few labels."""
        schedule = self._schedule
        rows = self._store.new_rows
        rows = rows[rows["index"].searchsorted(schedule.checked) :]
        if len(rows) < CHECKED_LABELS or not self._late.are_labels_final:
            return
        schedule.checked = self._history.labels
        if not (stack := schedule.stack) or self._delay() > PROMPT_LABELS:
            return
        if has_failed(stack, rows, self._layout):
            self._give_up_stack()
            schedule.judged_from = int(rows["index"][0])
            schedule.refit_at = min(schedule.refit_at, schedule.checked + REFIT_LABELS[0])

    def _delay(self) -> float:
        """How many labels usually come between an event and its own."""
        counts = self._stream_state.counts
        if self._settings.default_after:  # then a row is added with its event
            return counts.pending
        rows = spread_sample(self._store.memory.rows, CHECKED_LABELS)
        learned_as = rows["index"] + counts.labels_seen - self._history.labels
        return float(np.median(learned_as - rows["labels_before"])) if len(rows) else 0

    def _give_up_stack(self) -> None:
        self._schedule.stack = None
        self._schedule.rests_readouts = False
        self._schedule.gains[Member.READOUTS] = FIRST_GAINS[Member.READOUTS]

    def _note_change(self) -> None:
        self._unsaved[SCHEDULE] = self._schedule


def delete_ensemble(transaction: StateTransaction, stream: str) -> bool:
    """Delete what an `EnsembleStage` has stored, and return whether there was anything."""
    if not StateNamespace(transaction, Section.ENSEMBLE, stream).get_packed(SCHEDULE):
        return False
    for section in Section.ENSEMBLE, Section.LONG_PAGES, Section.LONG_LABELS, Section.LONG_LOG:
        StateNamespace(transaction, section, stream).clear()
    return True


def _id_hash(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest())
