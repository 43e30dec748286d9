"""Turns a stream's context into tables that fit a network's limits on columns and classes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from icsl_stream.memory.rows import take_columns, varying_columns
from icsl_stream.memory.sampling import common_categories
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.networks.backend import ContextSnapshot, FreshRows
from icsl_stream.models.networks.protocol import Table, Tail

MAX_CATEGORIES = 100  # of a text column; its rarer categories become missing values
# Networks work in float32, which blurs a column that lies this many times its spread away from
# zero. Such a column is moved to its median.
FAR_FROM_ZERO = 1e3
# They also square their inputs, which float32 cannot hold for much larger values.
LARGEST_VALUE = 1e15


class ColumnLayout:
    """Chooses a context's columns for the network, and converts rows to them.

    Numbers stay as they were sent, and text becomes category codes. That is how one would call
    `TabPFNClassifier` by hand, so the answers are the same. Beyond `max_features`, the columns that
    tell most about the label are kept.
    """

    def __init__(self, snapshot: ContextSnapshot, max_features: int) -> None:
        x = snapshot.x
        is_text = snapshot.is_text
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
            best = strongest(relevance(_ranks(self.arrange(x)), snapshot.y), max_features)
            self._columns = self._columns[best]
            self._origin = self._origin[best]
        self.categorical = [at for at, c in enumerate(self._columns.tolist()) if is_text[c]]

    def arrange(self, x: np.ndarray) -> np.ndarray:
        """From [rows, the stream's columns] to [rows, the network's columns]."""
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
    """Each column's ranks, scaled from -2 to 2 for `relevance`. Missing values rank last."""
    ranks = [np.sort(column).searchsorted(column) for column in x.T]
    return 4 * np.transpose(ranks) / len(x) - 2


class _Choice(NamedTuple):
    """One node of the class hierarchy, which chooses between groups of classes."""

    groups: list[np.ndarray]
    numbers: np.ndarray  # [classes]: the group of each class, or -1 if it is in none
    shares: np.ndarray  # [groups]: the share of the rows in each
    table: Table | None  # None if no column varies, and the shares are all there is to go by


class TablePlan:
    """The tables that a network must fit for one context, and how their answers combine.

    Up to `max_classes` classes need one table. With more, the classes form a hierarchy: one table
    chooses a group of classes, and a table of each group's own rows chooses within it. Each level
    costs about one fit of all the rows.
    """

    def __init__(self, snapshot: ContextSnapshot, max_classes: int, max_features: int) -> None:
        self._snapshot = snapshot
        self._max_classes = max_classes
        self.layout = ColumnLayout(snapshot, max_features)
        # Sorted as scikit-learn would sort them.
        present = sorted(
            np.unique(snapshot.y).tolist(), key=lambda y: _class_order(snapshot.class_names[y])
        )
        self._present = np.array(present)
        self._choices = list(self._split(self.layout.arrange(snapshot.x), self._present))
        self.tables = [choice.table for choice in self._choices if choice.table]

    def tails(self, fresh: FreshRows) -> list[Tail]:
        """A tail for each table. A row of a class that the snapshot lacks is left out."""
        seen = fresh.visible[-1]
        x = self.layout.arrange(fresh.rows.x[:seen])
        labels = fresh.rows.y[:seen]
        tails = []
        for y in (choice.numbers[labels] for choice in self._choices if choice.table):
            own = np.flatnonzero(y >= 0)
            tails.append(Tail(x[own], y[own], own.searchsorted(fresh.visible)))
        return tails

    def combine(self, queries: int, answers: Iterable[np.ndarray]) -> np.ndarray:
        """The probabilities [queries, classes], given each table's [queries, its groups]."""
        probabilities = np.zeros((queries, len(self._snapshot.class_names)))
        answers = iter(answers)
        probabilities[:, self._present] = 1
        for groups, _, shares, table in self._choices:
            of_groups = np.asarray(next(answers)) if table else np.tile(shares, (queries, 1))
            if of_groups.shape != (queries, len(groups)) or not (of_groups >= 0).all():
                raise ValueError(f"it did not give {queries} x {len(groups)} probabilities")
            for group, of_group in zip(groups, of_groups.T, strict=True):
                probabilities[:, group] *= of_group[:, None]
        return probabilities

    def _split(self, x: np.ndarray, classes: np.ndarray) -> Iterator[_Choice]:
        """Yields the choice among these classes, and then the choices within each of its groups."""
        if len(classes) == 1:
            return
        most = self._max_classes
        count = len(classes) if len(classes) <= most else min(most, -(-len(classes) // most))
        groups = np.array_split(classes, count)
        numbers = np.full(len(self._snapshot.class_names), -1)
        for number, group in enumerate(groups):
            numbers[group] = number
        y = numbers[self._snapshot.y]
        fair_rows = int((y[len(y) - self._snapshot.fair_rows :] >= 0).sum())
        table = Table(x[y >= 0], y[y >= 0], self.layout.categorical, fair_rows)
        shares = np.bincount(table.y) / len(table.y)
        yield _Choice(groups, numbers, shares, table if varying_columns(table.x).any() else None)
        for group in groups:
            yield from self._split(x, group)


def _class_order(name: str) -> tuple[float, str]:
    return int(name) if name.removeprefix("-").isdecimal() else np.inf, name
