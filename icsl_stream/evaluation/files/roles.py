"""The part that each column plays, in any format."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf

from icsl_stream.evaluation.files.cells import Decimal, Spellings
from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.features import Features, read_text
from icsl_stream.messages.inputs import MAX_TEXT_CHARS

# Fewer spellings than for a feature's gap: "none" and "-" are common names for a class.
NO_LABEL = ("", "n/a", "#n/a", "nan", "null", "?")
_NAMELESS = re.compile(r"|Unnamed: \d+")  # the second is what pandas makes of the first


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file. Columns are given by name."""

    label: str | None
    id: str | None
    time: str | None
    label_time: str | None
    decimal: Decimal | None
    read_time: Callable[[str], float]


class Roles:
    """Positions of columns. One without a name, such as a data frame's index, is left out."""

    def __init__(self, header: Sequence[str], layout: Layout) -> None:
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
        self.label_name, self.width = names[self.label], max(named.values()) + 1
        self._read_time, self._spellings = layout.read_time, Spellings()
        self.read_label = lru_cache(4096)(self._read_label)

    def sample(self, features: Features, row: Sequence[str] | dict[int, str]) -> Sample:
        """`row` need hold only the `special` cells."""
        label = self.read_label(row[self.label])
        if len(self.special) == 1:
            return Sample(features, label)
        event_id = None if self.id is None else _short(row[self.id])
        if event_id == "":
            raise ValueError("the id is empty")
        time_s = None if self.time is None else self._read_time(row[self.time])
        label_time_s = None
        if self.label_time is not None:
            cell = row[self.label_time]
            is_gap = read_text(cell) is None or cell == "NaT"
            label_time_s = inf if is_gap else self._read_time(cell)
        return Sample(features, label, event_id, time_s, label_time_s)

    def _read_label(self, cell: str) -> str | None:
        label = _short(cell)
        return None if label.lower() in NO_LABEL else self._spellings[label]


def _short(cell: str) -> str:
    if len(text := cell.strip()) > MAX_TEXT_CHARS:
        raise ValueError(f"a label or an id can have at most {MAX_TEXT_CHARS} characters")
    return text


def _position(named: dict[str, int], wanted: str) -> int:
    if wanted in named:
        return named[wanted]
    alike = [at for name, at in named.items() if name.casefold() == wanted.strip().casefold()]
    if len(alike) != 1:
        listed = ", ".join(map(repr, list(named)[:30])) + (", ..." if len(named) > 30 else "")
        raise ValueError(f"no column {wanted!r} among {listed}")
    return alike[0]
