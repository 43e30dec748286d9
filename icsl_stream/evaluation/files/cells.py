"""A file's decimal mark, and its cells read with that mark."""

from collections.abc import Callable, Iterable

from icsl_stream.features.values import formatted_number, read_text
from icsl_stream.settings.values import DecimalMark

_REMEMBERED_CELLS = 1000
_CLEAR_LEAD = 100  # cells in favour of one mark, after which no more are looked at


def has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that more of the cells can only be read with; None if they do not tell.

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
    """For a file whose decimal mark is not known. Refuses a number that depends on it."""
    with_point, with_comma = read_text(cell, "."), read_text(cell, ",")
    if with_point == with_comma or isinstance(with_comma, str):
        return with_point
    if not isinstance(with_point, str):
        raise ValueError(f"{cell!r} is ambiguous: give the decimal mark with --decimal . or ,")
    on_comma()
    return with_comma


class ColumnReader(dict[str, float | str | None]):
    """Maps one column's cells to values. Most columns repeat a few, so those are remembered."""

    def __init__(self, read: Callable[[str], float | str | None]) -> None:
        self._read = read

    def __missing__(self, cell: str) -> float | str | None:
        value = self._read(cell)
        if len(self) < _REMEMBERED_CELLS:
            self[cell] = value
        return value
