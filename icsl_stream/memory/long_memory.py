"""The long memory: many labelled rows within a budget of bytes, for the trees to be fitted to.

Rare classes keep every row. Common classes keep a random sample of their older rows, whose share
is known, so that a fit can correct for it (case-control sampling; Prentice and Pyke, 1979).
"""

import struct
from typing import NamedTuple

import numpy as np

from icsl_stream.features.history.layout import MAX_CLASSES, Layout, translated
from icsl_stream.memory.rows import GrowingArray
from icsl_stream.memory.sampling import scrambled

PAGE_ROWS = 1024  # rows are thinned, dropped and stored by pages of their indexes
WHOLE_SHARE = 1 / 3  # of the budget, for the newest rows, which are not thinned
COMMON_RATIO = 5  # a thinned class keeps so many rows for each of the rarest class
LEAST_SHARE = 1 / 128
FEWEST_ROWS = 20  # for a class to count as the rarest, and not as a slip of the keyboard
# A sample takes the oldest rows at about a third of the rate of the newest.
AGE_SPAN = 1.5


def row_type(columns: int, history: int) -> np.dtype:
    """The fields of a row, for so many columns and values of history."""
    return np.dtype(
        [
            ("index", "<i8"),  # how many labels were counted before its own
            ("id_hash", "<u8"),
            ("position", "<i8"),  # as in `EventState`, and the next two likewise
            ("labels_before", "<i8"),
            ("time_ms", "<i8"),
            ("delay_s", "<f4"),  # of a label that replaced a provisional one, or else NaN
            ("slot", "i1"),  # of its class
            ("x", "<f8", (columns,)),
            ("history", "<f2", (history,)),
        ]
    )


pack_row_start = struct.Struct("<qQqqqfb").pack  # the fields of `row_type` before "x"


def converted(
    rows: np.ndarray, column_codes: np.ndarray, codes: np.ndarray, layout: Layout
) -> np.ndarray:
    """Rows of another layout, which has these codes, in this one."""
    result = np.empty(len(rows), row_type(len(layout.columns), len(layout.codes)))
    result["x"] = translated(rows["x"], column_codes, layout.column_codes)
    result["history"] = translated(rows["history"], codes, layout.codes)
    for name in set(result.dtype.names or ()) - {"x", "history"}:
        result[name] = rows[name]
    return result


class Sample(NamedTuple):
    """Rows for a fit, with what must be added to a model's log odds to describe them."""

    rows: np.ndarray
    offsets: np.ndarray  # [rows, MAX_CLASSES]: the log of each class's chance to be here


class LongMemory:
    """Rows in the order of their indexes, and the share of each class that each page has kept.

    A row is kept if a hash of its index is under that share, so there is no random state.
    """

    def __init__(self, rows: np.ndarray, shares: dict[int, np.ndarray]) -> None:
        self._rows = GrowingArray(rows)
        self.shares = shares  # by page; a page that is not thinned has ones
        self.changed_pages: set[int] = set()
        self.relabelled_pages: set[int] = set()

    @property
    def rows(self) -> np.ndarray:
        return self._rows.all

    def page(self, number: int) -> np.ndarray:
        start, end = self.rows["index"].searchsorted([number * PAGE_ROWS, (number + 1) * PAGE_ROWS])
        return self.rows[start:end]

    def add(self, rows: np.ndarray) -> None:
        self._rows.append(rows)
        for page in _pages(rows):
            self.shares.setdefault(page, np.ones(MAX_CLASSES))
            self.changed_pages.add(page)

    def replace_rows(self, rows: np.ndarray) -> None:
        """Hold the same rows in another layout."""
        self._rows = GrowingArray(rows)

    def amend(self, rows: np.ndarray) -> None:
        """Give rows new labels, of which each row's last counts. A negative slot removes the row.

        A row that had been thinned out returns if its new class would have kept it.
        """
        rows = rows[::-1][np.unique(rows["index"][::-1], return_index=True)[1]]
        rows = rows[np.isin(rows["index"] // PAGE_ROWS, list(self.shares))]
        stays = (rows["slot"] >= 0) & self._is_drawn(rows, self._shares_of(rows))
        is_here = np.isin(rows["index"], self.rows["index"])
        relabelled = rows[stays & is_here]
        places = self.rows["index"].searchsorted(relabelled["index"])
        for name in "slot", "delay_s":
            self.rows[name][places] = relabelled[name]
        self.relabelled_pages.update(_pages(relabelled))
        self.remove(np.isin(self.rows["index"], rows["index"][~stays]))
        if len(returning := rows[stays & ~is_here]):
            places = self.rows["index"].searchsorted(returning["index"])
            self._rows = GrowingArray(np.insert(self.rows, places, returning))
            self.changed_pages.update(_pages(returning))

    def remove(self, is_removed: np.ndarray) -> None:
        if is_removed.any():
            self.changed_pages.update(_pages(self.rows[is_removed]))
            self._rows = GrowingArray(self.rows.compress(~is_removed))

    def erase_history(self, is_chosen: np.ndarray, values: np.ndarray) -> None:
        self.rows["history"][np.ix_(is_chosen, values)] = np.nan
        self.changed_pages.update(_pages(self.rows[is_chosen]))

    def shrink(self, capacity: int) -> None:
        """Keep at most so many rows: thin the older pages, and then drop the oldest."""
        rows = self.rows
        if len(rows) <= capacity:
            return
        counts = self.class_counts()
        rarest = counts[counts >= FEWEST_ROWS].min(initial=counts.max())
        wanted = (COMMON_RATIO * rarest / counts.clip(1)).clip(LEAST_SHARE, 1)
        first_whole = rows["index"][-1 - int(WHOLE_SHARE * capacity)] // PAGE_ROWS
        for page, shares in self.shares.items():
            if page < first_whole and shares.min() == 1 and wanted.min() < 1:
                self.shares[page] = wanted
                self.relabelled_pages.add(page)
        stays = self._is_drawn(rows, self._shares_of(rows))
        stays &= stays[::-1].cumsum()[::-1] <= capacity
        self.remove(~stays)
        oldest = self.rows["index"][0] // PAGE_ROWS if len(self.rows) else np.inf
        for page in [page for page in self.shares if page < oldest]:
            del self.shares[page]
            self.changed_pages.add(page)

    def class_counts(self) -> np.ndarray:
        """Per slot, about how many rows there were before any was thinned out."""
        rows = self.rows
        own_shares = self._shares_of(rows)[np.arange(len(rows)), rows["slot"]]
        return np.bincount(rows["slot"], 1 / own_shares, MAX_CLASSES)

    def sample(self, is_eligible: np.ndarray, class_rows: int | None = None) -> Sample:
        """The eligible rows, or about `class_rows` of each class at most, favouring newer ones."""
        rows = self.rows[["index", "slot"]][is_eligible]
        shares = self._shares_of(rows)
        if class_rows is not None and len(rows):
            index = rows["index"] - rows["index"][0]
            ages = AGE_SPAN * (index[-1] + 1) - index
            priorities = _draws(rows) * ages
            for slot in np.flatnonzero(np.bincount(rows["slot"]) > class_rows):
                limit = np.partition(priorities[rows["slot"] == slot], class_rows)[class_rows]
                shares[:, slot] = np.minimum(shares[:, slot], limit / ages)
        is_drawn = self._is_drawn(rows, shares)
        chosen = self.rows.take(np.flatnonzero(is_eligible)[is_drawn])
        return Sample(chosen, np.log(shares[is_drawn]))

    def _shares_of(self, rows: np.ndarray) -> np.ndarray:
        pages = sorted(self.shares)
        table = np.array([self.shares[page] for page in pages]).reshape(-1, MAX_CLASSES)
        return table[np.searchsorted(pages, rows["index"] // PAGE_ROWS)]

    @staticmethod
    def _is_drawn(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return _draws(rows) < shares[np.arange(len(rows)), rows["slot"]]


def _draws(rows: np.ndarray) -> np.ndarray:
    """For each row, a number from 0 up to 1 that looks random."""
    return (scrambled(rows["index"]) >> 11) / 2.0**53


def _pages(rows: np.ndarray) -> list[int]:
    return np.unique(rows["index"] // PAGE_ROWS).tolist()
