"""Stores a stream's labelled rows: their values, and apart from those their ids and texts."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.memory.rows import Row, Rows

PAGE_ROWS = 64


class RowStore:
    """Reads and writes the values and labels of a stream's rows.

    The memory is kept in pages, by row index. Fresh rows, which still have their notes, are
    kept in the runs in which they were saved. `settled` counts the rows that are not fresh.
    """

    def __init__(self, transaction: StateTransaction, stream: str, settled: int) -> None:
        self._pages = StateNamespace(transaction, Section.ROWS, stream)
        self._runs = StateNamespace(transaction, Section.FRESH, stream)
        self._settled = self._end = settled
        self._run_starts: list[int] = []
        self._stale_pages: set[int] = set()
        self._runs_are_stale = False

    def load(self) -> tuple[Rows, list[Row]]:
        if not self._settled:
            return Rows.of([]), []
        runs = self._runs.stored(list[Row])
        self._run_starts = [run[0].index for run in runs]
        self._end += sum(map(len, runs))
        pages = [Rows.of([]), *self._pages.stored(Rows)]  # all rows may have been forgotten
        return Rows.joined(pages), [row for run in runs for row in run]

    def touch(self, indexes: Iterable[int]) -> None:
        """These rows have changed, or left."""
        for index in indexes:
            if index < self._settled:
                self._stale_pages.add(index // PAGE_ROWS)
            else:
                self._runs_are_stale = True

    def save(self, memory: Rows, settled: int, fresh: list[Row]) -> None:
        if settled > self._settled or self._stale_pages:
            self._save_pages(memory)
        if settled > self._settled or self._runs_are_stale:
            for start in self._run_starts:
                self._runs.delete(start)
            self._run_starts = []
            self._runs_are_stale = False
            self._settled = self._end = settled
        if run := fresh[self._end - settled :]:
            self._runs.put(run, self._end)
            self._run_starts.append(self._end)
            self._end += len(run)

    def _save_pages(self, memory: Rows) -> None:
        new = memory.index[memory.index.searchsorted(self._settled) :] // PAGE_ROWS
        pages = np.array([*self._stale_pages.union(new.tolist())], int)
        bounds = memory.index.searchsorted([PAGE_ROWS * pages, PAGE_ROWS * (pages + 1)])
        for page, start, end in zip(pages.tolist(), *bounds.tolist(), strict=True):
            if start < end:
                self._pages.put(memory[start:end], page)
            else:
                self._pages.delete(page)
        self._stale_pages.clear()


class RowSource(Struct, array_like=True, gc=False):
    """The fields of a `Row` that only some uses need."""

    id: str | int
    texts: tuple[str, ...]
    time_ms: int = 0
    history: bytes = b""

    @classmethod
    def of(cls, row: Row) -> "RowSource":
        return cls(row.id, row.texts, row.time_ms, row.history)


class RowSources:
    """Each row's `RowSource`, which stays on disk until it is asked for."""

    def __init__(self, transaction: StateTransaction, stream: str) -> None:
        self._pages = StateNamespace(transaction, Section.SOURCES, stream)
        self._unsaved: dict[int, RowSource] = {}
        self._left: list[int] = []

    def add(self, rows: Iterable[Row]) -> None:
        self._unsaved |= {row.index: RowSource.of(row) for row in rows}

    def remove(self, indexes: Iterable[int]) -> None:
        self._left += [index for index in indexes if not self._unsaved.pop(index, None)]

    def of(self, indexes: list[int]) -> list[RowSource]:
        found = dict(self._unsaved)
        for page in {index // PAGE_ROWS for index in indexes if index not in found}:
            found |= self._page(page)
        return [found[index] for index in indexes]

    def save(self) -> None:
        changed: dict[int, dict[int, RowSource]] = defaultdict(dict)
        for index, source in self._unsaved.items():
            changed[index // PAGE_ROWS][index] = source
        left = set(self._left)
        for page in changed.keys() | {index // PAGE_ROWS for index in left}:
            kept = {index: each for index, each in self._page(page).items() if index not in left}
            if kept := kept | changed[page]:
                self._pages.put(kept, page)
            else:
                self._pages.delete(page)
        self._unsaved = {}
        self._left = []

    def _page(self, page: int) -> dict[int, RowSource]:
        return self._pages.get(dict[int, RowSource], page) or {}
