"""Decides what corrected labels call for, beyond a change of their rows.

A model's track record sums up how its predictions fared against the labels as they first came.
After a mishap, such as a day of inverted labels, no amendment can set it right: the predictions
themselves were made from wrong rows. So it goes back to a checkpoint from before the mishap, and
once the corrections have ended, the newest rows are predicted and learned again.

Some streams correct a share of their labels all the time, as when chargebacks overtake a default
label. Going back would freeze their track record, so there each correction amends it.
"""

from bisect import bisect_right
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.transaction import StateNamespace

CHECKPOINTS, MISHAPS = "checkpoints", "mishaps"  # the names under which the two are stored

CHECKPOINT_LABELS = 1000  # between the newest checkpoints; older ones are thinned out
MAX_CHECKPOINTS = 24
RECENT_LABELS = 4000  # about as many as a track record remembers
LOOK_BACK = 8  # how far back a habit is looked for, in multiples of the correction's own delay
# A repair is due once corrections touch this share of a class's rows, within these counts.
REPAIR_SHARE = 0.1
FEWEST_CORRECTIONS = 8
MOST_CORRECTIONS = 128
STRAY_ROWS = 2  # so many of the oldest corrected rows may have nothing to do with the mishap
QUIET_EVENTS = 8  # without a correction, after which a mishap's corrections count as ended
MAX_MISHAPS = 8


class Checkpoint(Struct, array_like=True):
    """A model's track record, and the stream's counts when it was taken."""

    labels: int = 0
    corrections: int = 0
    track_record: bytes = b""
    classes_version: int = 0
    has_same_columns: bool = True  # as the stream has now


class PendingCorrection(Struct, array_like=True, gc=False):
    """A correction that no repair has followed yet."""

    came_at: int  # the count of labels
    row: int
    classes: tuple[int, ...]  # the old and the new


class Mishaps(Struct, array_like=True):
    """What is known of the corrections that are no habit."""

    unrepaired: list[PendingCorrection] = []
    # Per repair, the events that were predicted from wrong rows: those that came after the
    # first count of labels, and before the second count of events.
    misled: list[tuple[int, int]] = []
    is_open: bool = False  # whether the rows of the last one are yet to be learned again
    quiet_at: int = 0  # the count of events at which that is due


class Repair(NamedTuple):
    """A repair, with the events that were predicted from wrong rows as in `Mishaps.misled`."""

    first_row: int
    events: int
    is_open: bool  # whether more corrections are expected


class CorrectionLog:
    """One stream's checkpoints, and its latest corrections."""

    def __init__(self, namespace: StateNamespace) -> None:
        self._namespace = namespace
        self._checkpoints = namespace.get(list[Checkpoint], CHECKPOINTS) or [Checkpoint()]
        self._mishaps = namespace.get(Mishaps, MISHAPS) or Mishaps()
        self._unsaved: dict[str, object] = {}

    def wants_checkpoint(self, labels: int) -> bool:
        return labels >= self._checkpoints[-1].labels + CHECKPOINT_LABELS

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        kept = self._checkpoints
        now = checkpoint.labels
        kept.append(checkpoint)
        if len(kept) > MAX_CHECKPOINTS:  # drop the one whose neighbours are closest, for their age
            neighbours = zip(kept[:-2], kept[2:], strict=True)
            spans = [(new.labels - old.labels) / (now - old.labels) for old, new in neighbours]
            del kept[1 + spans.index(min(spans))]
        self._unsaved[CHECKPOINTS] = kept

    def drop_track_records(self) -> None:
        """They are those of another model."""
        for checkpoint in self._checkpoints:
            checkpoint.track_record = b""
        self._unsaved[CHECKPOINTS] = self._checkpoints

    def is_habit(self, row: int, labels: int, corrections: int) -> bool:
        """Whether corrections came about as freely before this row was learned as since.

        The busiest period before it is left out, since that may have been an earlier mishap.
        """
        reach = LOOK_BACK * max(labels - row, RECENT_LABELS)
        before = self._checkpoints[self._place_of(row - reach) : self._place_of(row) + 1]
        periods = sorted(new.corrections - old.corrections for old, new in pairwise(before))
        return 2 * sum(periods[:-1]) >= corrections - before[-1].corrections

    def add(self, correction: PendingCorrection, events: int) -> None:
        oldest = correction.came_at - RECENT_LABELS
        recent = [each for each in self._mishaps.unrepaired if each.came_at >= oldest]
        self._mishaps.unrepaired = [*recent, correction]
        self._mishaps.quiet_at = events + QUIET_EVENTS
        self._unsaved[MISHAPS] = self._mishaps

    def repair_at(self, rows_per_class: np.ndarray) -> float:
        """The count of events from which a repair is due."""
        if len(self._mishaps.unrepaired) >= FEWEST_CORRECTIONS and self._are_many(rows_per_class):
            return 0
        return self._mishaps.quiet_at if self._mishaps.is_open else inf

    @property
    def is_open(self) -> bool:
        """Whether more corrections of the last mishap are expected."""
        return self._mishaps.is_open

    @property
    def last_misled(self) -> tuple[int, int]:
        """The latest of `Mishaps.misled`."""
        return self._mishaps.misled[-1]

    def go_back(self, events: int) -> Checkpoint:
        """The last checkpoint before the corrected rows. It takes the place of all later ones."""
        mishaps = self._mishaps
        rows = sorted(each.row for each in mishaps.unrepaired)[STRAY_ROWS:]
        if mishaps.is_open:
            rows.append(mishaps.misled.pop()[0])
        first_row = min(rows)
        sound, *spoilt = self._checkpoints[self._place_of(first_row) :]
        for checkpoint in spoilt:
            checkpoint.track_record = sound.track_record
            checkpoint.classes_version = sound.classes_version
            checkpoint.has_same_columns = sound.has_same_columns
        mishaps.misled.append((first_row, events))
        if len(mishaps.misled) > MAX_MISHAPS:  # the two oldest count as one
            (row, _), (next_row, until) = mishaps.misled[:2]
            mishaps.misled[:2] = [(min(row, next_row), until)]
        mishaps.is_open = events < mishaps.quiet_at
        mishaps.unrepaired = []
        self._unsaved = {CHECKPOINTS: self._checkpoints, MISHAPS: mishaps}
        return sound

    def was_misled(self, event: EventState) -> bool:
        """Whether the event was predicted from rows that a repair has since set right."""
        for first_row, events in self._mishaps.misled:
            if event.labels_before > first_row and 0 <= event.position < events:
                return True
        return False

    def note_removed_columns(self) -> None:
        for checkpoint in self._checkpoints:
            checkpoint.has_same_columns = False
        self._unsaved[CHECKPOINTS] = self._checkpoints

    def keep_classes(self, kept: list[int]) -> None:
        """A correction out of a class that goes still counts for the class that it went to."""
        numbers = {old: new for new, old in enumerate(kept)}
        for each in self._mishaps.unrepaired:
            each.classes = tuple(numbers[label] for label in each.classes if label in numbers)
        self._unsaved[MISHAPS] = self._mishaps

    def size_bytes(self) -> int:
        return sum(len(each.track_record) for each in self._checkpoints)

    def save(self) -> None:
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def _are_many(self, rows_per_class: np.ndarray) -> bool:
        touched = [label for each in self._mishaps.unrepaired for label in each.classes]
        enough = np.clip(REPAIR_SHARE * rows_per_class, FEWEST_CORRECTIONS, MOST_CORRECTIONS)
        return bool((np.bincount(np.array(touched, int), minlength=len(enough)) >= enough).any())

    def _place_of(self, row: int) -> int:
        """Of the last checkpoint that was taken before this row was learned."""
        return max(0, bisect_right(self._checkpoints, row, key=lambda each: each.labels) - 1)
