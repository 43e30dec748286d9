"""A live stream's scores over its latest labels and predictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, ClassVar, Protocol

from msgspec import Struct, field


class WindowBlock(Struct, array_like=True, gc=False):
    until: int  # it covers the places from the previous block's `until` up to this one
    items: int = 0
    counts: list[int] = []  # by outcome

    def add(self, outcome: int, items: int) -> None:
        if outcome >= len(self.counts):
            self.counts += [0] * (outcome + 1 - len(self.counts))
        self.counts[outcome] += items
        self.items += items


class Window(Struct, array_like=True, gc=False):
    """Items leave a block at a time. Each has a place in the stream, by which it can be amended.

    >>> window = Window()
    >>> window.extend(range(250), outcomes=[0, 1] * 125)
    >>> window.amend(249, outcome=1, weight=-1)
    >>> window.amend(3, outcome=1, weight=-1)  # has left
    >>> window.counts()
    [75, 74]
    """

    BLOCK: ClassVar[int] = 100
    BLOCKS: ClassVar[int] = 2

    since: int = 0
    blocks: list[WindowBlock] = []

    @property
    def until(self) -> int:
        return self.blocks[-1].until if self.blocks else self.since

    @property
    def room(self) -> int:
        """How many more items fill a block."""
        left = self.BLOCK - self.blocks[-1].items if self.blocks else 0
        return left if left > 0 else self.BLOCK

    def extend(self, places: Sequence[int], outcomes: list[int]) -> None:
        """The places rise, from `until` on."""
        blocks, start = self.blocks, 0
        while part := outcomes[start : start + self.room]:
            if not blocks or blocks[-1].items >= self.BLOCK:
                blocks.append(WindowBlock(0))
                if len(blocks) > self.BLOCKS:
                    self.since = blocks.pop(0).until
            start += len(part)
            blocks[-1].until = places[start - 1] + 1
            for outcome in set(part):
                blocks[-1].add(outcome, part.count(outcome))

    def amend(self, place: int, outcome: int, weight: int) -> None:
        """Add an item at any place that the window still reaches, or with weight -1 take it out."""
        if place >= self.until:
            self.extend([place], [outcome])
        elif place >= self.since:
            next(block for block in self.blocks if place < block.until).add(outcome, weight)

    def keep_outcomes(self, kept: list[int]) -> None:
        """Drop the counts of all other outcomes, and number these from 0."""
        for block in self.blocks:
            block.counts = [
                block.counts[outcome] for outcome in kept if outcome < len(block.counts)
            ]

    def counts(self, outcomes: int = 0) -> list[int]:
        """By outcome, for at least so many."""
        rows = [block.counts for block in self.blocks]
        return list(map(sum, zip_longest([0] * outcomes, *rows, fillvalue=0)))


FORMAT_VERSION = 2
GONE_AFTER_LABELS = 100_000  # a class without a label among so many leaves the balanced accuracy
MILLION = 1_000_000


class ScoredEvent(Protocol):
    """An event. Classes are numbers, and a null prediction is -1."""

    position: int
    predicted: int
    confidence: float
    is_scored: bool
    last_label: int
    row: int
    label: int


class Latest(Window):
    BLOCKS: ClassVar[int] = 10


class Mix(Window):
    BLOCK: ClassVar[int] = 2500
    BLOCKS: ClassVar[int] = 4


class Class(Struct, array_like=True, gc=False):
    """Windows of its own, since a rare class has next to nothing in the stream's."""

    name: str
    labelled: Window  # its labels: missed, found
    predicted: Window  # its predictions that have a label: wrong, right


class Rolling(Struct, array_like=True, gc=False):
    """A label's place is its row, and a prediction's is its event's position."""

    version: int = FORMAT_VERSION
    first_event_ms: int | None = None
    last_event_ms: int | None = None
    last_label_ms: int | None = None
    classes: list[Class] = []
    outcomes: Latest = field(default_factory=Latest)  # 1 for a right model + 2 for the baseline
    label_mix: Mix = field(default_factory=Mix)
    predicted_mix: Mix = field(default_factory=Mix)  # null, then the classes
    confidence: list[list[int]] = []  # in blocks like `Latest`: predictions, sum in millionths

    def name_classes(self, names: list[str]) -> None:
        self.classes += [Class(name, Window(), Window()) for name in names[len(self.classes) :]]

    def keep_classes(self, kept: list[int]) -> None:
        self.classes = [self.classes[label] for label in kept]
        self.label_mix.keep_outcomes(kept)
        self.predicted_mix.keep_outcomes([0, *(label + 1 for label in kept)])

    def add_predictions(self, events: Sequence[ScoredEvent]) -> None:
        self.predicted_mix.extend([e.position for e in events], [e.predicted + 1 for e in events])
        blocks = self.confidence
        left = [int(e.confidence * MILLION) for e in events if e.is_scored]
        while left:
            if not blocks or blocks[-1][0] == Latest.BLOCK:
                blocks.append([0, 0])
                del blocks[: -Latest.BLOCKS]
            count, total = blocks[-1]
            part, left = left[: Latest.BLOCK - count], left[Latest.BLOCK - count :]
            blocks[-1] = [count + len(part), total + sum(part)]

    def add_to_mix(self, events: Sequence[ScoredEvent]) -> None:
        """Count the labels of events, scored or not."""
        self.label_mix.extend([e.row for e in events], [e.label for e in events])

    def add_labels(self, events: Sequence[ScoredEvent]) -> None:
        """Score events by their labels."""
        rows = [e.row for e in events]
        outcomes = [(e.label == e.predicted) + 2 * (e.label == e.last_label) for e in events]
        self.outcomes.extend(rows, outcomes)
        by_label, by_prediction = defaultdict(list), defaultdict(list)
        for event in events:
            by_label[event.label].append(event)
            by_prediction[event.predicted].append(event)
        windows = [(self.classes[n].labelled, own) for n, own in by_label.items()]
        windows += [(self.classes[n].predicted, own) for n, own in by_prediction.items() if n >= 0]
        for window, own in windows:
            window.extend([e.row for e in own], [e.label == e.predicted for e in own])

    def amend(self, event: ScoredEvent, label: int, weight: int) -> None:
        """Give an event a label, or with weight -1 take that back."""
        row, right = event.row, label == event.predicted
        self.label_mix.amend(row, label, weight)
        if not event.is_scored:
            return
        self.outcomes.amend(row, right + 2 * (label == event.last_label), weight)
        self.classes[label].labelled.amend(row, right, weight)
        if event.predicted >= 0:
            self.classes[event.predicted].predicted.amend(row, right, weight)

    def balanced_accuracy(self) -> float | None:
        oldest = self.outcomes.until - GONE_AFTER_LABELS
        present = (own.labelled.counts(2) for own in self.classes if own.labelled.until > oldest)
        recalls = [found / (missed + found) for missed, found in present if missed + found]
        return _share(sum(recalls), len(recalls))

    def summary(self) -> dict[str, Any]:
        """As in `topics/schemas/score.json`."""
        neither, model, baseline, both = self.outcomes.counts(4)
        labels = neither + model + baseline + both
        predictions, confidence = map(sum, zip((0, 0), *self.confidence, strict=True))
        return {
            "first_event_ms": self.first_event_ms,
            "last_event_ms": self.last_event_ms,
            "last_label_ms": self.last_label_ms,
            "rolling": {
                "labels": labels,
                "accuracy": _share(model + both, labels),
                "baseline_accuracy": _share(baseline + both, labels),
                "balanced_accuracy": self.balanced_accuracy(),
                "estimated_accuracy": _share(confidence / MILLION, predictions),
                "classes": self._class_summaries(),
            },
        }

    def _class_summaries(self) -> dict[str, dict[str, Any]]:
        labels = self.label_mix.counts(len(self.classes))
        _, *predictions = self.predicted_mix.counts(len(self.classes) + 1)
        all_labels, all_predictions = sum(labels), sum(predictions)
        summaries = {}
        for number, own in enumerate(self.classes):
            (missed, found), (wrong, right) = own.labelled.counts(2), own.predicted.counts(2)
            if not (missed or found or wrong or right or labels[number] or predictions[number]):
                continue  # only imported
            summaries[own.name] = {
                "recall": _share(found, missed + found),
                "labels": missed + found,
                "precision": _share(right, wrong + right),
                "predictions": wrong + right,
                "label_share": _share(labels[number], all_labels),
                "predicted_share": _share(predictions[number], all_predictions),
            }
        return summaries


def _share(part: float, whole: int) -> float | None:
    return (part * MILLION / whole + 0.5) // 1 / MILLION if whole else None  # `round` is slow
