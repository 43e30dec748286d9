"""Finds which columns of a file hold the label, the id, the times and the features."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf

from icsl_stream.evaluation.files.cells import decimal_mark
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.classes import class_key, means_unknown
from icsl_stream.features.reader import FeatureReader, Features
from icsl_stream.features.values import read_text
from icsl_stream.messages.inputs import MAX_TEXT_CHARS
from icsl_stream.settings.values import DecimalMark

_MAX_SPELLINGS = 10_000  # of labels; more than any stream's limit on classes
_NAMELESS = re.compile(r"|Unnamed: \d+")  # pandas writes an empty name as "Unnamed: 0"


@dataclass(frozen=True)
class FileLayout:
    """What the user has said about a file: the names of its special columns, and how to read it."""

    label: str | None
    id: str | None
    time: str | None
    label_time: str | None
    decimal: DecimalMark | None
    read_time: Callable[[str], float]
    reader: FeatureReader  # as the settings describe it
    warn: Callable[[str], None]

    def find_decimal(self, cells: Iterable[tuple[str, str]]) -> DecimalMark | None:
        """The file's decimal mark, or None if nothing tells it.

        `cells` are pairs of a feature's name and its text, from the first rows.
        """
        mark = self.decimal or decimal_mark(
            cell for name, cell in cells if not self.reader.is_declared(name)
        )
        if mark == ",":
            self.warn_of_comma()
        return mark or ("," if self.reader.decimal == "," else None)

    def warn_of_comma(self) -> None:
        """Warn that the file has decimal commas, unless the workers' settings expect them too."""
        if self.reader.decimal != ",":
            self.warn(
                "its numbers have decimal commas. If your Kafka records have them too, "
                'set events.decimal = "," for the workers, which otherwise expect a point'
            )


class ColumnRoles:
    """The position of each of a file's columns, by its role.

    `special` has the positions of the label, the id and the times, and `features` has the others
    with their names. A column without a name, such as a data frame's index, is left out. Unless the
    layout names it, the label column is the one called "label", or else the last.
    """

    def __init__(self, header: Sequence[str], layout: FileLayout) -> None:
        names = [name.strip() for name in header]
        named = {name: at for at, name in enumerate(names) if not _NAMELESS.fullmatch(name)}
        if repeated := [name for name, n in Counter(names).items() if n > 1 and name in named]:
            raise ValueError(f"the header has two columns named {repeated[0]!r}")
        self.id, self.time, self.label_time = (
            None if name is None else _position(named, name)
            for name in (layout.id, layout.time, layout.label_time)
        )
        others = {self.id: "id", self.time: "time", self.label_time: "label time"}
        if layout.label is None and "label" not in map(str.casefold, named):
            self.label = max(set(named.values()).difference(others), default=0)
        else:
            self.label = _position(named, layout.label or "label")
        if self.label in others:
            raise ValueError(f"the label column and the {others[self.label]} column are the same")
        self.special = sorted(at for at in {self.label, *others} if at is not None)
        self.features = [(at, name) for name, at in named.items() if at not in self.special]
        if not self.features:
            raise ValueError("expected a label column and at least one feature")
        for _, name in self.features:
            if layout.reader.is_declared_in_any_case(name) and not layout.reader.is_declared(name):
                layout.warn(f"[events] does not apply to {name!r}, as it has another letter case")
        self.label_name = names[self.label]
        self.width = max(named.values()) + 1
        self._read_time = layout.read_time
        self._spellings: dict[str, str] = {}
        self.read_label = lru_cache(4096)(self._read_label)

    def feature_cells(self, rows: list[list[str]]) -> Iterable[tuple[str, str]]:
        return ((name, row[at]) for row in rows for at, name in self.features if at < len(row))

    def sample(self, features: Features, row: Sequence[str] | dict[int, str]) -> Sample:
        """Completes a row's features to a sample. `row` need hold only the `special` cells."""
        label = self.read_label(row[self.label])
        if len(self.special) == 1:
            return Sample(features, label)
        event_id = None if self.id is None else _checked_text(row[self.id])
        if event_id == "":
            raise ValueError("the id is empty")
        time_s = None if self.time is None else self._read_time(row[self.time])
        label_time_s = None
        if self.label_time is not None:
            cell = row[self.label_time]
            is_missing = read_text(cell) is None or cell == "NaT"
            label_time_s = inf if is_missing else self._read_time(cell)
        return Sample(features, label, event_id, time_s, label_time_s)

    def _read_label(self, cell: str) -> str | None:
        """The label as its class was first spelt, so that scoring can compare labels as text."""
        if means_unknown(label := _checked_text(cell)):
            return None
        if len(self._spellings) < _MAX_SPELLINGS:
            return self._spellings.setdefault(class_key(label), label)
        return self._spellings.get(class_key(label), label)


def _checked_text(cell: str) -> str:
    if len(text := cell.strip()) > MAX_TEXT_CHARS:
        raise ValueError(f"a label or an id can have at most {MAX_TEXT_CHARS} characters")
    return text


def _position(named: dict[str, int], wanted: str) -> int:
    if wanted in named:
        return named[wanted]
    alike = [at for name, at in named.items() if name.casefold() == wanted.strip().casefold()]
    if len(alike) != 1:
        raise ValueError(f"no column {wanted!r} among {listed(named)}")
    return alike[0]


def listed(names: Collection[str], most: int = 30) -> str:
    """The first names, quoted, for an error message."""
    shown = ", ".join(repr(name[:MAX_TEXT_CHARS]) for name in list(names)[:most])
    return shown + (", ..." if len(names) > most else "")
