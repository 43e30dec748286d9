"""The labels of the block under way, their counts by class, and the rates that they bear on."""

from typing import Protocol

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.notice import EventMark

UNSCORED, RIGHT, WRONG = range(OUTCOMES := 3)
# Counts are [COUNTS, classes]: a class's labels by outcome, and how often it was wrongly predicted.
FALSE_ALARMS, LONG_SHOTS, COUNTS = range(OUTCOMES, OUTCOMES + 3)
# A low threshold publishes a class at a probability that the labels so far are too few to measure.
# Such a wrong prediction is a long shot: its probability comes to fewer than so many of them.
LONG_SHOT_LABELS = 40
UP, DOWN = range(2)  # a subject's signals: its rate, and the rest
ERROR = 0  # the first subject. Each class then has two: its error, and its share of the labels
CLASS_ERRORS, SHARES = slice(1, None, 2), slice(2, None, 2)


def class_of(subject: int) -> int:
    return (subject - 1) // 2


def subjects_of(label: int) -> tuple[int, int]:
    return 1 + 2 * label, 2 + 2 * label


def is_error(subject: int) -> bool:
    return subject == ERROR or is_recall(subject)


def is_recall(subject: int) -> bool:
    """Whether it is the error of one class."""
    return subject % 2 == 1


def hits_of(counts: np.ndarray) -> np.ndarray:
    """[subjects, signals]. A rate's trials are the sum of its subject's hits."""
    hits = np.empty((1 + 2 * counts.shape[1], 2), np.float32)
    errors, shares = hits[CLASS_ERRORS].T, hits[SHARES].T
    errors[UP] = counts[WRONG]
    errors[DOWN] = counts[RIGHT]
    shares[UP] = counts[:OUTCOMES].sum(0)
    shares[DOWN] = shares[UP].sum() - shares[UP]
    hits[ERROR] = errors.sum(1)
    return hits


def with_classes(array: np.ndarray, classes: int) -> np.ndarray:
    """The array [rows, classes] in floats, with zeros for the classes that it lacks."""
    wider = np.zeros((len(array), classes))
    wider[:, : array.shape[1]] = array
    return wider


def of_kept(array: np.ndarray, kept: list[int]) -> np.ndarray:
    """The columns of the array [rows, classes] that are those of `kept` classes."""
    return array.take([label for label in kept if label < array.shape[1]], 1)


class PredictedEvent(Protocol):
    """What was published for an event, and what was known then."""

    predicted: int  # negative for a class that has gone
    confidence: float
    labels_before: int  # the labels that had been learned
    last_label: int


class LabelBlock(Struct, array_like=True):
    """Labels that come in the order of their events are dated by the first of those events.

    Otherwise they are dated by the newest, since a change shows first in the labels that come
    soonest. Each class has its own date too, as one class's labels may come much later.
    """

    first: EventMark = field(default_factory=EventMark)
    codes: list[int] = []  # OUTCOMES * class + outcome
    false_alarms: list[int] = []  # the classes that were wrongly predicted
    long_shots: list[int] = []
    last_label_errors: int = 0  # of the baseline that predicts the last label
    expected_errors: float = 0  # by the model's own probabilities
    class_marks: dict[int, EventMark] = {}
    last_position: int = -1  # of the latest label's event
    is_in_order: bool = True

    @property
    def classes(self) -> int:
        return max(self.codes) // OUTCOMES + 1

    def add(self, event: EventMark, label: int, scored: PredictedEvent | None) -> None:
        if event.position < self.last_position:
            self.is_in_order = False
        self.last_position = event.position
        if not self.codes:
            self.first = event
        dated_by = self.class_marks.setdefault(label, event)
        if not self.is_in_order and event.position > dated_by.position:
            self.class_marks[label] = event
        if not self.is_in_order and event.position > self.first.position:
            self.first = event
        if scored is None:
            self.codes.append(OUTCOMES * label + UNSCORED)
            return
        predicted = scored.predicted
        self.codes.append(OUTCOMES * label + (RIGHT if predicted == label else WRONG))
        self.last_label_errors += scored.last_label != label
        self.expected_errors += 1 - scored.confidence
        if 0 <= predicted != label:
            is_long_shot = 0 < scored.confidence * scored.labels_before < LONG_SHOT_LABELS
            (self.long_shots if is_long_shot else self.false_alarms).append(predicted)

    def counts(self, classes: int) -> np.ndarray:
        counts = np.empty((COUNTS, classes), np.uint8)
        by_code = np.bincount(self.codes, minlength=OUTCOMES * classes)
        counts[:OUTCOMES] = by_code.reshape(classes, OUTCOMES).T
        # A class that was imported can be predicted before it has had a label.
        counts[FALSE_ALARMS] = np.bincount([*self.false_alarms, classes])[:classes]
        counts[LONG_SHOTS] = np.bincount([*self.long_shots, classes])[:classes]
        return counts

    def keep(self, kept: list[int]) -> None:
        """Drop the labels of all but the `kept` classes, and number those from 0."""
        numbers = {old: new for new, old in enumerate(kept)}
        labels = [divmod(code, OUTCOMES) for code in self.codes]
        self.codes = [
            OUTCOMES * numbers[label] + outcome for label, outcome in labels if label in numbers
        ]
        self.false_alarms = [numbers[label] for label in self.false_alarms if label in numbers]
        self.long_shots = [numbers[label] for label in self.long_shots if label in numbers]
        marks = self.class_marks.items()
        self.class_marks = {numbers[label]: mark for label, mark in marks if label in numbers}

    def forget(self, event_id: str) -> None:
        for mark in [self.first, *self.class_marks.values()]:
            mark.forget(event_id)
