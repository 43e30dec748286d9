"""The labels of the block under way, and the rates that they bear on."""

from collections import Counter

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.notice import Mark

UNSCORED, RIGHT, WRONG = range(OUTCOMES := 3)
UP, DOWN = range(2)  # a subject's signals: its rate, and the rest
ERROR = 0  # the first subject. Each class then has two: its error, and its share of the labels
CLASS_ERRORS, SHARES = slice(1, None, 2), slice(2, None, 2)


def class_of(subject: int) -> int:
    return (subject - 1) // 2


def subjects_of(label: int) -> tuple[int, int]:
    return 1 + 2 * label, 2 + 2 * label


def is_error(subject: int) -> bool:
    return subject == ERROR or subject % 2 == 1


class LabelBlock(Struct, array_like=True):
    first: Mark = field(default_factory=Mark)
    codes: list[int] = []  # OUTCOMES * class + outcome

    @property
    def classes(self) -> int:
        return max(self.codes) // OUTCOMES + 1

    def keep(self, kept: list[int]) -> None:
        """Drop the labels of all but the `kept` classes, and number those from 0."""
        numbers = {old: new for new, old in enumerate(kept)}
        labels = [divmod(code, OUTCOMES) for code in self.codes]
        self.codes = [
            OUTCOMES * numbers[label] + outcome for label, outcome in labels if label in numbers
        ]

    def hits(self, classes: int, told: dict[int, float]) -> np.ndarray:
        """[subjects, signals]. In the whole error, the classes in `told` count at that rate."""
        counts, hits = Counter(self.codes), [0.0, 0.0]
        for label in range(classes):
            unscored, right, wrong = (
                counts.get(OUTCOMES * label + at, 0) for at in range(OUTCOMES)
            )
            labels = unscored + right + wrong
            hits += wrong, right, labels, len(self.codes) - labels
            errors = told[label] * (right + wrong) if label in told else wrong
            hits[UP] += errors
            hits[DOWN] += right + wrong - errors
        return np.array(hits, np.float32).reshape(-1, 2)
