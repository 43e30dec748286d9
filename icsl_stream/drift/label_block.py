"""Counts the labels of the current block by class, and numbers the label monitor's subjects."""

from typing import Protocol

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.notice import EventMark

UNSCORED, RIGHT, WRONG = range(OUTCOMES := 3)
# An array of counts is [COUNTS, classes]. Its rows are a class's labels by outcome, and then its
# wrong predictions, which are split into false alarms and long shots.
FALSE_ALARMS, LONG_SHOTS, COUNTS = range(OUTCOMES, OUTCOMES + 3)
# A low threshold can publish a class at a probability that is too small for the labels so far to
# measure. A wrong prediction is such a "long shot" if its probability, times the number of labels
# learned, is under this.
LONG_SHOT_LABELS = 40
UP, DOWN = range(2)  # a subject's two signals: its rate, and one minus that rate
# Subject 0 is the overall error. Each class then has two: its error (one minus its recall), and its
# share of the labels.
ERROR = 0
CLASS_ERRORS = slice(1, None, 2)
SHARES = slice(2, None, 2)


def class_of(subject: int) -> int:
    return (subject - 1) // 2


def subjects_of(label: int) -> tuple[int, int]:
    return 1 + 2 * label, 2 + 2 * label


def is_error(subject: int) -> bool:
    """Whether the subject is the overall error or that of one class."""
    return subject == ERROR or is_recall(subject)


def is_recall(subject: int) -> bool:
    """Whether the subject is the error of one class."""
    return subject % 2 == 1


def hits_of(counts: np.ndarray) -> np.ndarray:
    """From counts [COUNTS, classes] to hits [subjects, 2]. A subject's hits sum to its trials."""
    hits = np.empty((1 + 2 * counts.shape[1], 2), np.float32)
    errors = hits[CLASS_ERRORS].T
    shares = hits[SHARES].T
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
    """The array [rows, classes] with only the `kept` classes."""
    return array.take([label for label in kept if label < array.shape[1]], 1)


class PredictedEvent(Protocol):
    """What the monitor needs to know about an event's prediction."""

    predicted: int  # the class; negative if it has since been removed
    confidence: float
    labels_before: int  # how many labels had been learned when it was predicted
    last_label: int  # the latest of those, which is the last-label baseline's prediction


class LabelBlock(Struct, array_like=True):
    """The labels of the current block, with how each had been predicted.

    `first` is the event by which a change in this block is dated. While labels come in the order of
    their events, it is the first of those. Otherwise it is the newest, since a change shows first
    in the labels that come soonest. `class_marks` dates each class likewise, as one class's labels
    may come much later than another's.
    """

    first: EventMark = field(default_factory=EventMark)
    codes: list[int] = []  # for each label, OUTCOMES * its class + its outcome
    false_alarms: list[int] = []  # the classes that were wrongly predicted
    long_shots: list[int] = []  # the same, where the prediction was a long shot
    last_label_errors: int = 0  # of the baseline that predicts the last label
    expected_errors: float = 0  # the errors that the model's own probabilities predict
    class_marks: dict[int, EventMark] = {}
    last_position: int = -1  # of the latest label's event
    is_in_order: bool = True

    @property
    def classes(self) -> int:
        return max(self.codes) // OUTCOMES + 1

    def add(self, event: EventMark, label: int, scored: PredictedEvent | None) -> None:
        """Add a label. `scored` is its event's prediction, or None if that is not scored."""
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
        """The block's counts, as [COUNTS, classes]."""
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
