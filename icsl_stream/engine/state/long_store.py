"""Stores a stream's long memory: its pages, and a log of what has come since they were written."""

import numpy as np
from msgspec import Struct

from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.history.layout import Layout
from icsl_stream.memory.long_memory import LongMemory, converted, row_type
from icsl_stream.memory.rows import GrowingArray


class _Page(Struct, array_like=True):
    """A page's rows, with the codes of the layout in which they were written."""

    column_codes: np.ndarray
    codes: np.ndarray
    rows: bytes


class _PageLabels(Struct, array_like=True):
    """What can change of a page without its rows being written again."""

    number: int
    shares: np.ndarray
    slots: np.ndarray
    delays_s: np.ndarray


class LongStore:
    """A long memory, and the rows and amendments that wait to be merged into it.

    The memory itself changes only at a merge. So whatever was fitted to it then can be fitted
    again after a restart, with the same result.
    """

    def __init__(self, transaction: StateTransaction, stream: str, layout: Layout) -> None:
        self._pages = StateNamespace(transaction, Section.LONG_PAGES, stream)
        self._labels = StateNamespace(transaction, Section.LONG_LABELS, stream)
        self._runs = StateNamespace(transaction, Section.LONG_LOG, stream)
        self._layout = layout
        empty = np.empty(0, row_type(len(layout.columns), len(layout.codes)))
        parts = [empty]
        labels = self._labels.stored(_PageLabels)
        for page, own in zip(self._pages.stored(_Page), labels, strict=True):
            rows = np.frombuffer(page.rows, row_type(len(page.column_codes), len(page.codes)))
            parts.append(rows := converted(rows, page.column_codes, page.codes, layout))
            rows["slot"] = own.slots
            rows["delay_s"] = own.delays_s
        self.memory = LongMemory(np.concatenate(parts), {e.number: e.shares for e in labels})

        runs = self._runs.stored(tuple[bytes, bytes])
        self._run_count = len(runs)
        # The log is held as bytes, which are much quicker to append to than structured arrays.
        self._new = _log(b"".join(new for new, _ in runs))
        self._amended = _log(b"".join(old for _, old in runs))
        self._saved = len(self._new.all), len(self._amended.all)

    @property
    def row_type(self) -> np.dtype:
        return self.memory.rows.dtype

    @property
    def new_rows(self) -> np.ndarray:
        """Those since the last merge."""
        return self._new.all.view(self.row_type)

    @property
    def unmerged(self) -> int:
        return (len(self._new.all) + len(self._amended.all)) // self.row_type.itemsize

    def all_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The memory's rows, the new ones, and the amendments."""
        return self.memory.rows, self.new_rows, self._amended.all.view(self.row_type)

    def add(self, rows: bytes) -> None:
        self._new.append(np.frombuffer(rows, np.uint8))

    def amend(self, rows: bytes) -> None:
        self._amended.append(np.frombuffer(rows, np.uint8))

    def merge(self, layout: Layout) -> None:
        """Empty the log into the memory, and bring that into this layout."""
        memory = self.memory
        memory.add(self.new_rows)
        if len(self._amended.all):
            memory.amend(self._amended.all.view(self.row_type))
        if (old := self._layout).version != layout.version:
            memory.replace_rows(converted(memory.rows, old.column_codes, old.codes, layout))
            if old.classes != layout.classes:  # features can return then, and must stay missing
                memory.changed_pages.update(memory.shares)
            self._layout = layout
        self._new = _log(b"")
        self._amended = _log(b"")
        for number in range(self._run_count):
            self._runs.delete(number)
        self._run_count = 0
        self._saved = 0, 0

    def save(self) -> None:
        memory = self.memory
        layout = self._layout
        for number in memory.changed_pages | memory.relabelled_pages:
            if number not in memory.shares:
                self._pages.delete(number)
                self._labels.delete(number)
                continue
            rows = memory.page(number)
            if number in memory.changed_pages:
                self._pages.put(_Page(layout.column_codes, layout.codes, rows.tobytes()), number)
            labels = _PageLabels(number, memory.shares[number], rows["slot"], rows["delay_s"])
            self._labels.put(labels, number)
        memory.changed_pages.clear()
        memory.relabelled_pages.clear()

        run = (
            self._new.all[self._saved[0] :].tobytes(),
            self._amended.all[self._saved[1] :].tobytes(),
        )
        if any(run):
            self._runs.put(run, self._run_count)
            self._run_count += 1
            self._saved = len(self._new.all), len(self._amended.all)

    def size_bytes(self) -> int:
        return (len(self.memory.rows) + self.unmerged) * self.row_type.itemsize * 5 // 4


def _log(rows: bytes) -> GrowingArray:
    return GrowingArray(np.frombuffer(rows, np.uint8))
