"""Any sheet as tables that are within a network's limits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from icsl_stream.memory.rows import varying_columns
from icsl_stream.models.large.backend import Fresh, Sheet
from icsl_stream.models.large.layout import ColumnLayout
from icsl_stream.models.large.network import Table, Tail


class _Choice(NamedTuple):
    """Between groups of classes. With no `table`, there is nothing to go by but the `shares`."""

    groups: list[np.ndarray]
    numbers: np.ndarray  # each class's group, or -1
    shares: np.ndarray
    table: Table | None


class TablePlan:
    """Past `max_classes`, one table chooses a group of classes, and a table of each group's own
    rows chooses within it. So each level costs about one fit of all the rows."""

    def __init__(self, sheet: Sheet, max_classes: int, max_features: int) -> None:
        self._sheet, self._max_classes = sheet, max_classes
        self.layout = ColumnLayout(sheet, max_features)
        # Sorted as scikit-learn would sort them.
        present = sorted(np.unique(sheet.y).tolist(), key=lambda y: _order(sheet.class_names[y]))
        self._present = np.array(present)
        self._choices = list(self._split(self.layout.arrange(sheet.x), self._present))
        self.tables = [choice.table for choice in self._choices if choice.table]

    def tails(self, fresh: Fresh) -> list[Tail]:
        """One for each table. A row whose class the sheet lacks waits for the next sheet."""
        seen = fresh.visible[-1]
        x, labels = self.layout.arrange(fresh.rows.x[:seen]), fresh.rows.y[:seen]
        tails = []
        for y in (choice.numbers[labels] for choice in self._choices if choice.table):
            own = np.flatnonzero(y >= 0)
            tails.append(Tail(x[own], y[own], own.searchsorted(fresh.visible)))
        return tails

    def combine(self, queries: int, answers: Iterable[np.ndarray]) -> np.ndarray:
        """Probabilities of all the sheet's classes, given those of each table."""
        probabilities, answers = np.zeros((queries, len(self._sheet.class_names))), iter(answers)
        probabilities[:, self._present] = 1
        for groups, _, shares, table in self._choices:
            chances = np.asarray(next(answers)) if table else np.tile(shares, (queries, 1))
            if chances.shape != (queries, len(groups)) or not (chances >= 0).all():
                raise ValueError(f"it did not give {queries} x {len(groups)} probabilities")
            for group, chance in zip(groups, chances.T, strict=True):
                probabilities[:, group] *= chance[:, None]
        return probabilities

    def _split(self, x: np.ndarray, classes: np.ndarray) -> Iterator[_Choice]:
        if len(classes) == 1:
            return
        most = self._max_classes
        count = len(classes) if len(classes) <= most else min(most, -(-len(classes) // most))
        groups, numbers = np.array_split(classes, count), np.full(len(self._sheet.class_names), -1)
        for number, group in enumerate(groups):
            numbers[group] = number
        y = numbers[self._sheet.y]
        fair_rows = int((y[len(y) - self._sheet.fair_rows :] >= 0).sum())
        table = Table(x[y >= 0], y[y >= 0], self.layout.categorical, fair_rows)
        shares = np.bincount(table.y) / len(table.y)
        yield _Choice(groups, numbers, shares, table if varying_columns(table.x).any() else None)
        for group in groups:
            yield from self._split(x, group)


def _order(name: str) -> tuple[float, str]:
    return int(name) if name.removeprefix("-").isdecimal() else np.inf, name
