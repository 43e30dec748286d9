"""A live stream's rolling scores, over sliding windows of its latest labels and predictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, ClassVar, Protocol

from msgspec import Struct, field


class WindowBlock(Struct, array_like=True, gc=False):
    """The counts of one block of a sliding window."""

    until: int  # it covers the positions from the previous block's `until` up to this one
    items: int = 0
    counts: list[int] = []  # the number of items with each outcome

    def add(self, outcome: int, items: int) -> None:
        if outcome >= len(self.counts):
            self.counts += [0] * (outcome + 1 - len(self.counts))
        self.counts[outcome] += items
        self.items += items


class Window(Struct, array_like=True, gc=False):
    """A sliding window that counts items by their outcome, which is a small whole number.

    It holds up to `BLOCKS` blocks of `BLOCK` items, and slides a whole block at a time. Each item
    has a position in the stream, by which it can be amended after a correction.

    >>> window = Window()
    >>> window.extend(range(250), outcomes=[0, 1] * 125)
    >>> window.amend(249, outcome=1, weight=-1)
    >>> window.amend(3, outcome=1, weight=-1)  # has left
    >>> window.counts()
    [75, 74]
    """

    BLOCK: ClassVar[int] = 100
    BLOCKS: ClassVar[int] = 2

    since: int = 0  # the first position that the window still covers
    blocks: list[WindowBlock] = []

    @property
    def until(self) -> int:
        return self.blocks[-1].until if self.blocks else self.since

    @property
    def room(self) -> int:
        """How many more items fill a block."""
        left = self.BLOCK - self.blocks[-1].items if self.blocks else 0
        return left if left > 0 else self.BLOCK

    def extend(self, positions: Sequence[int], outcomes: list[int]) -> None:
        """Add new items. Their positions must rise, from `until` on."""
        blocks = self.blocks
        start = 0
        while part := outcomes[start : start + self.room]:
            if not blocks or blocks[-1].items >= self.BLOCK:
                blocks.append(WindowBlock(0))
                if len(blocks) > self.BLOCKS:
                    self.since = blocks.pop(0).until
            start += len(part)
            blocks[-1].until = positions[start - 1] + 1
            for outcome in set(part):
                blocks[-1].add(outcome, part.count(outcome))

    def amend(self, position: int, outcome: int, weight: int) -> None:
        """Add an item at any position that the window still covers, or with weight -1 remove it."""
        if position >= self.until:
            self.extend([position], [outcome])
        elif position >= self.since:
            next(block for block in self.blocks if position < block.until).add(outcome, weight)

    def keep_outcomes(self, kept: list[int]) -> None:
        """Drop the counts of all other outcomes, and number these from 0."""
        for block in self.blocks:
            block.counts = [
                block.counts[outcome] for outcome in kept if outcome < len(block.counts)
            ]

    def counts(self, outcomes: int = 0) -> list[int]:
        """The number of items with each outcome, in a list of at least the length `outcomes`."""
        rows = [block.counts for block in self.blocks]
        return list(map(sum, zip_longest([0] * outcomes, *rows, fillvalue=0)))


FORMAT_VERSION = 2
GONE_AFTER_LABELS = 100_000  # a class without a label among so many leaves the balanced accuracy
MILLION = 1_000_000


class ScoredEvent(Protocol):
    """What the scores need to know about an event. Classes are numbers, and no class is -1."""

    position: int  # the number of events before it
    predicted: int
    confidence: float  # the probability of the predicted class
    is_scored: bool
    last_label: int  # the last-label baseline's prediction
    row: int  # the number of labels before its own
    label: int


class AccuracyWindow(Window):
    """The window of the accuracy, over up to 1,000 labels."""

    BLOCKS: ClassVar[int] = 10


class ShareWindow(Window):
    """The window of the class shares, over up to 10,000 labels or predictions."""

    BLOCK: ClassVar[int] = 2500
    BLOCKS: ClassVar[int] = 4


class ClassWindows(Struct, array_like=True, gc=False):
    """One class's windows for recall and precision.

    Each class has its own, since a rare one has next to no labels in the stream's window.
    """

    name: str
    labelled: Window  # its labels: missed, found
    predicted: Window  # its predictions that have a label: wrong, right


class RollingScores(Struct, array_like=True, gc=False):
    """All rolling scores of one stream.

    In the windows, a label's position is its row, and a prediction's is that of its event.
    """

    version: int = FORMAT_VERSION
    first_event_ms: int | None = None
    last_event_ms: int | None = None
    last_label_ms: int | None = None
    classes: list[ClassWindows] = []
    # An outcome is 1 if the model was right, plus 2 if the last-label baseline was.
    outcomes: AccuracyWindow = field(default_factory=AccuracyWindow)
    label_mix: ShareWindow = field(default_factory=ShareWindow)
    # Outcome 0 is a null prediction, and the classes follow.
    predicted_mix: ShareWindow = field(default_factory=ShareWindow)
    # For each block, the number of predictions and the sum of their confidences in millionths.
    confidence: list[list[int]] = []

    def name_classes(self, names: list[str]) -> None:
        """Add windows for the classes that are new among `names`."""
        self.classes += [
            ClassWindows(name, Window(), Window()) for name in names[len(self.classes) :]
        ]

    def keep_classes(self, kept: list[int]) -> None:
        self.classes = [self.classes[label] for label in kept]
        self.label_mix.keep_outcomes(kept)
        self.predicted_mix.keep_outcomes([0, *(label + 1 for label in kept)])

    def add_predictions(self, events: Sequence[ScoredEvent]) -> None:
        self.predicted_mix.extend([e.position for e in events], [e.predicted + 1 for e in events])
        blocks = self.confidence
        left = [int(e.confidence * MILLION) for e in events if e.is_scored]
        while left:
            if not blocks or blocks[-1][0] == AccuracyWindow.BLOCK:
                blocks.append([0, 0])
                del blocks[: -AccuracyWindow.BLOCKS]
            count, total = blocks[-1]
            part = left[: AccuracyWindow.BLOCK - count]
            left = left[AccuracyWindow.BLOCK - count :]
            blocks[-1] = [count + len(part), total + sum(part)]

    def add_to_mix(self, events: Sequence[ScoredEvent]) -> None:
        """Count the labels of events, scored or not."""
        self.label_mix.extend([e.row for e in events], [e.label for e in events])

    def add_labels(self, events: Sequence[ScoredEvent]) -> None:
        """Score events by their labels."""
        rows = [e.row for e in events]
        outcomes = [(e.label == e.predicted) + 2 * (e.label == e.last_label) for e in events]
        self.outcomes.extend(rows, outcomes)
        by_label = defaultdict(list)
        by_prediction = defaultdict(list)
        for event in events:
            by_label[event.label].append(event)
            by_prediction[event.predicted].append(event)
        windows = [(self.classes[n].labelled, own) for n, own in by_label.items()]
        windows += [(self.classes[n].predicted, own) for n, own in by_prediction.items() if n >= 0]
        for window, own in windows:
            window.extend([e.row for e in own], [e.label == e.predicted for e in own])

    def amend(self, event: ScoredEvent, label: int, weight: int) -> None:
        """Give an event a label, or with weight -1 take that back."""
        row = event.row
        right = label == event.predicted
        self.label_mix.amend(row, label, weight)
        if not event.is_scored:
            return
        self.outcomes.amend(row, right + 2 * (label == event.last_label), weight)
        self.classes[label].labelled.amend(row, right, weight)
        if event.predicted >= 0:
            self.classes[event.predicted].predicted.amend(row, right, weight)

    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that have had a label lately."""
        oldest = self.outcomes.until - GONE_AFTER_LABELS
        present = (own.labelled.counts(2) for own in self.classes if own.labelled.until > oldest)
        recalls = [found / (missed + found) for missed, found in present if missed + found]
        return _share(sum(recalls), len(recalls))

    def summary(self) -> dict[str, Any]:
        """The scores as JSON values, in the form of `topics/schemas/score.json`."""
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
        all_labels = sum(labels)
        all_predictions = sum(predictions)
        summaries = {}
        for number, own in enumerate(self.classes):
            (missed, found) = own.labelled.counts(2)
            (wrong, right) = own.predicted.counts(2)
            if not (missed or found or wrong or right or labels[number] or predictions[number]):
                continue  # it has only imported rows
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
