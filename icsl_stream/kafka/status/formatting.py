"""Formats figures and text for people, the same in the commands and on the page."""

from time import time


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def ago(time_ms: float | None) -> str:
    """How long ago a time was, in a unit that suits it.

    >>> [ago(1000 * (time() - seconds)) for seconds in (-3, 100, 7300, 1e6)]
    ['0 s ago', '100 s ago', '2 h ago', '11 d ago']
    """
    if time_ms is None:
        return "never"
    seconds = max(0, time() - time_ms / 1000)
    for unit, length in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit} ago"
    return f"{seconds // 1:.0f} s ago"


def spans(numbers: list[int]) -> str:
    """Sorted numbers, with consecutive ones written as a range.

    >>> spans([0, 1, 2, 5, 7, 8]), spans([])
    ('0-2, 5, 7-8', 'none')
    """
    firsts = (number for number in numbers if number - 1 not in numbers)
    lasts = (number for number in numbers if number + 1 not in numbers)
    pairs = zip(firsts, lasts, strict=True)
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in pairs) or "none"


def printable(text: str) -> str:
    """Escape control characters, so that text from users' records cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
