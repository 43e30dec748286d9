"""The ids and the categories' names of a stream's remembered rows, which no model needs."""

from collections import defaultdict
from collections.abc import Iterable

from icsl_stream.engine.store import StateTransaction, Section, StateNamespace
from icsl_stream.memory.rows import Row

PAGE_ROWS = 64

RowSource = tuple[str | int | None, tuple[str, ...]]  # an id, and the row's texts
UNKNOWN: RowSource = None, ()


class RowSources:
    """By row index. They stay on disk until they are asked for."""

    def __init__(self, draft: StateTransaction, stream: str) -> None:
        self._pages = StateNamespace(draft, Section.ORIGINS, stream)
        self._unsaved: dict[int, RowSource] = {}
        self._left: list[int] = []

    def add(self, rows: Iterable[Row]) -> None:
        self._unsaved |= {row.index: (row.id, row.texts) for row in rows}

    def remove(self, indexes: Iterable[int]) -> None:
        self._left += [index for index in indexes if not self._unsaved.pop(index, None)]

    def of(self, indexes: list[int]) -> list[RowSource]:
        found = dict(self._unsaved)
        for page in {index // PAGE_ROWS for index in indexes if index not in found}:
            found |= self._page(page)
        return [found.get(index, UNKNOWN) for index in indexes]

    def save(self) -> None:
        changed: dict[int, dict[int, RowSource]] = defaultdict(dict)
        for index, origin in self._unsaved.items():
            changed[index // PAGE_ROWS][index] = origin
        left = set(self._left)
        for page in changed.keys() | {index // PAGE_ROWS for index in left}:
            kept = {index: each for index, each in self._page(page).items() if index not in left}
            if kept := kept | changed[page]:
                self._pages.put(kept, page)
            else:
                self._pages.delete(page)
        self._unsaved, self._left = {}, []

    def _page(self, page: int) -> dict[int, RowSource]:
        return self._pages.get(dict[int, RowSource], page) or {}
