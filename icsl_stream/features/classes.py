"""A stream's classes, and the rules by which differently spelt labels are the same class."""

import re
from collections.abc import Iterable

from icsl_stream.constants import LabelValue
from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import category_key
from icsl_stream.settings.values import UNKNOWN_LABELS

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def class_name(label: LabelValue) -> str:
    """The label as text, which is the same whichever JSON type the label came in.

    >>> [class_name(label) for label in (1, 1.0, "1", True, "true", "1.10")]
    ['1', '1', '1', 'true', 'true', '1.10']
    """
    text = str(label).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return lower if (lower := text.lower()) in ("true", "false") else text


def class_key(label: LabelValue) -> str:
    """The text by which labels are compared. Labels with the same key are one class.

    >>> [class_key(label) for label in ("Fraud", " FRAUD.", 1.0, "A")]
    ['fraud', 'fraud', '1', 'A']
    """
    return category_key(class_name(label))


def means_unknown(label: LabelValue | None) -> bool:
    """Whether the label is None, or a word that says that the class is not known.

    >>> [means_unknown(label) for label in (None, "N/A", "?", "none", 0)]
    [True, True, True, False, False]
    """
    return label is None or str(label).strip().lower() in UNKNOWN_LABELS


class Classes:
    """The classes of one stream, numbered in the order of their first labels.

    `values` holds each class's label as it was first sent, and `names` holds it as text. There can
    be at most `limit` classes.

    State from the first release can have several spellings of one class, or a label that means
    unknown, as classes of their own. Those stay classes, so a label is looked up by its exact
    spelling first.
    """

    def __init__(self, values: list[LabelValue], limit: int) -> None:
        self.values = values
        self.names = [class_name(value) for value in values]
        self._by_name: dict[LabelValue, int] = {name: at for at, name in enumerate(self.names)}
        self._by_key: dict[str, int] = {}
        for number, name in enumerate(self.names):
            self._by_key.setdefault(category_key(name), number)
        self._limit = limit
        self._admitted: set[LabelValue] = set()

    def find(self, label: LabelValue | None) -> int | None:
        """The number of the label's class, or None if there is no such class yet."""
        if label is None:
            return None
        name = class_name(label)
        if name in self._by_name:
            return self._by_name[name]
        return self._by_key.get(category_key(name))

    def is_missing(self, label: LabelValue | None) -> bool:
        """Whether the label is None, or means unknown and is none of these classes."""
        return means_unknown(label) and label not in self._admitted and self.find(label) is None

    def check(self, label: LabelValue) -> None:
        """Refuse a label that cannot be learned."""
        if self.is_missing(label):
            raise BadRecordError(f"label {label!r} means that the class is unknown: not learned")
        if len(self.names) >= self._limit and self.find(label) is None:
            raise BadRecordError(
                f"label {label!r} would pass the limit of {self._limit} classes (max_classes): "
                "are the labels unique values, such as ids or amounts?"
            )

    def check_all(self, labels: Iterable[LabelValue]) -> None:
        """Refuse the labels unless all of them can be learned. No class is added."""
        trial = Classes(list(self.values), self._limit)
        trial._admitted = self._admitted
        for label in labels:
            trial.number(label)

    def admit(self, labels: Iterable[LabelValue]) -> None:
        """Let these imported labels become classes even if they mean unknown.

        Only an export has such labels, from a stream that had learned them, and importing it must
        restore every row.
        """
        self._admitted = set(filter(means_unknown, labels))

    def number(self, label: LabelValue) -> int:
        """The number of the label's class. A new class is added."""
        if label in self._by_name:
            return self._by_name[label]
        if (number := self.find(label)) is None:
            self.check(label)
            number = len(self.names)
            name = class_name(label)
            self._by_name[name] = self._by_key[category_key(name)] = number
            self.names.append(name)
            self.values.append(label)
        return number
