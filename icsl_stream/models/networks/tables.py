"""Turns a stream's context into tables that fit a network's limits on columns and classes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from icsl_stream.memory.rows import take_columns, varying_columns
from icsl_stream.memory.sampling import common_categories
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.networks.backend import Fresh, Sheet
from icsl_stream.models.networks.protocol import Table, Tail

MAX_CATEGORIES = 100
# Networks work in float32, which blurs a column that lies this many spreads away from zero.
FAR_FROM_ZERO = 1e3
# They also square their inputs, which float32 cannot hold for much larger values.
LARGEST_VALUE = 1e15


class ColumnLayout:
    """Numbers as they were sent, and text as category codes.

    That is how one would call `TabPFNClassifier` by hand, so the answers are the same. Past
    `max_features`, the columns that tell most about the label are kept.
    """

    def __init__(self, sheet: Sheet, max_features: int) -> None:
        x, is_text = sheet.x, sheet.is_text
        columns = np.flatnonzero(~np.isnan(x).all(0)).tolist()
        self._categories = {
            column: common_categories(x[:, column], MAX_CATEGORIES, fewest_rows=2)
            for column in columns
            if is_text[column]
        }
        kept = [c for c in columns if not is_text[c] or len(self._categories[c])]
        self._columns = np.array(kept, int)
        self._origin = np.array([0 if is_text[c] else _origin(x[:, c]) for c in kept])
        if len(kept) > max_features:
            best = strongest(relevance(_ranks(self.arrange(x)), sheet.y), max_features)
            self._columns, self._origin = self._columns[best], self._origin[best]
        self.categorical = [at for at, c in enumerate(self._columns.tolist()) if is_text[c]]

    def arrange(self, x: np.ndarray) -> np.ndarray:
        values = take_columns(x, self._columns) - self._origin
        for place, column in enumerate(self._columns.tolist()):
            if column in self._categories:
                matches = values[:, place, None] == self._categories[column]
                values[:, place] = np.where(matches.any(1), matches.argmax(1), np.nan)
        return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)


def _origin(column: np.ndarray) -> float:
    low, median, high = np.quantile(column[~np.isnan(column)], [0.05, 0.5, 0.95])
    return float(median) if abs(median) > FAR_FROM_ZERO * (high - low) > 0 else 0.0


def _ranks(x: np.ndarray) -> np.ndarray:
    """From -2 to 2, which `relevance` cuts into even bins. Gaps come last."""
    ranks = [np.sort(column).searchsorted(column) for column in x.T]
    return 4 * np.transpose(ranks) / len(x) - 2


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
