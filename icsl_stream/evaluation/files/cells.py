"""Reads single cells of a text file, and finds out the file's decimal mark."""

from collections.abc import Callable, Iterable

from icsl_stream.features.values import formatted_number, read_text
from icsl_stream.settings.values import DecimalMark

_CACHED_CELLS = 1000
_CLEAR_LEAD = 100  # once one mark leads by so many cells, the rest are not looked at


def has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark with which more of the cells can be read as numbers, or None on a tie.

    >>> [decimal_mark(cells) for cells in (["1,5"], ["1,234.5"], ["1,234", "7"])]
    [',', '.', None]
    """
    lead = 0
    for cell in cells:
        if "," in cell or "." in cell:
            lead += formatted_number(cell, ".") is not None
            lead -= formatted_number(cell, ",") is not None
            if abs(lead) == _CLEAR_LEAD:
                break
    return None if lead == 0 else "." if lead > 0 else ","


def read_with_either_mark(cell: str, on_comma: Callable[[], None]) -> float | str | None:
    """Reads a cell of a file whose decimal mark is not known.

    A number that reads differently with each mark is refused. `on_comma` is called for one that
    only a decimal comma explains.
    """
    with_point = read_text(cell, ".")
    with_comma = read_text(cell, ",")
    if with_point == with_comma or isinstance(with_comma, str):
        return with_point
    if not isinstance(with_point, str):
        raise ValueError(f"{cell!r} is ambiguous: give the decimal mark with --decimal . or ,")
    on_comma()
    return with_comma


class ColumnReader(dict[str, float | str | None]):
    """Maps the cells of one column to values, with a cache since most columns repeat a few."""

    def __init__(self, read: Callable[[str], float | str | None]) -> None:
        self._read = read

    def __missing__(self, cell: str) -> float | str | None:
        value = self._read(cell)
        if len(self) < _CACHED_CELLS:
            self[cell] = value
        return value
