"""Labels, and which of them are the same class."""

import re
from collections.abc import Iterable

from icsl_stream.errors import BadRecordError

LabelValue = str | int | float | bool

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def class_name(label: LabelValue) -> str:
    """The text by which labels compare.

    >>> [class_name(label) for label in (1, 1.0, "1", True, "true", "1.10")]
    ['1', '1', '1', 'true', 'true', '1.10']
    """
    text = str(label).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return lower if (lower := text.lower()) in ("true", "false") else text


class Classes:
    """A stream's classes, numbered in order of discovery, each as it was first sent."""

    def __init__(self, values: list[LabelValue], limit: int) -> None:
        self.values = values
        self.names = [class_name(value) for value in values]
        self._numbers: dict[LabelValue, int] = {
            name: number for number, name in enumerate(self.names)
        }
        self._limit = limit

    def check(self, label: LabelValue) -> None:
        if len(self.names) >= self._limit and class_name(label) not in self._numbers:
            raise BadRecordError(
                f"label {label!r} would pass the limit of {self._limit} classes (max_classes): "
                "are the labels unique values, such as ids or amounts?"
            )

    def check_all(self, labels: Iterable[LabelValue]) -> None:
        trial = Classes(list(self.values), self._limit)
        for label in labels:
            trial.number(label)

    def find(self, label: LabelValue | None) -> int | None:
        return None if label is None else self._numbers.get(class_name(label))

    def number(self, label: LabelValue) -> int:
        """The label's class, which is added if it is new."""
        if label in self._numbers:
            return self._numbers[label]
        name = class_name(label)
        if name not in self._numbers:
            self.check(label)
            self._numbers[name] = len(self.names)
            self.names.append(name)
            self.values.append(label)
        return self._numbers[name]
