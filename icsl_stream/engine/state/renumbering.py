"""Translates the column or class numbers of an event that was stored before some were removed."""

from msgspec import Struct


class _Survivor(Struct, array_like=True):
    """An item that has outlasted a removal."""

    since: int  # the version in which it was added
    moves: list[tuple[int, int]]  # each earlier number, after the last version that it held for

    def number_in(self, version: int, present: int) -> int:
        if version < self.since:
            return -1
        return next((number for until, number in self.moves if version <= until), present)


class Renumbering(Struct, array_like=True):
    """The past numbers of a list's items. Items are appended, and each removal starts a version.

    Millions of events may wait on disk, so they are translated when they are next used. Nothing is
    kept of a removed item, so this does not grow with the number of removals.

    >>> numbers = Renumbering()
    >>> numbers.keep([0, 2, 3])
    >>> numbers.keep([1, 2, 3])  # the last of these was appended in version 1
    >>> numbers.sources(0), numbers.sources(1)
    ([2, 3, -1], [1, 2, 3])
    """

    version: int = 0
    survivors: list[_Survivor] = []

    def keep(self, kept: list[int]) -> None:
        """Remove all items but those with these numbers, which rise."""
        survivors = []
        for new, old in enumerate(kept):
            item = self.survivors[old] if old < len(self.survivors) else _Survivor(self.version, [])
            if new != old:
                item.moves.append((self.version, old))
            survivors.append(item)
        self.survivors = survivors
        self.version += 1

    def sources(self, version: int) -> list[int]:
        """The number that each of the first present items had in an earlier version, or -1 if it
        came later. Items past the end of this list all came later."""
        return [item.number_in(version, at) for at, item in enumerate(self.survivors)]
