"""Counts over the latest items of a stream, in little room."""

from itertools import zip_longest
from typing import ClassVar

from msgspec import Struct


class Block(Struct, array_like=True, gc=False):
    until: int  # it covers the places from the previous block's `until` up to this one
    items: int = 0
    counts: list[int] = []  # by outcome


class Window(Struct, array_like=True, gc=False):
    """Items leave a block at a time. Each has a place in the stream, by which it can be amended.

    >>> window = Window()
    >>> for place in range(250):
    ...     window.add(place, outcome=place % 2)
    >>> window.add(249, outcome=1, weight=-1)
    >>> window.add(3, outcome=1, weight=-1)  # has left
    >>> window.counts()
    [75, 74]
    """

    BLOCK: ClassVar[int] = 100
    BLOCKS: ClassVar[int] = 2

    since: int = 0
    blocks: list[Block] = []

    @property
    def until(self) -> int:
        return self.blocks[-1].until if self.blocks else self.since

    def add(self, place: int, outcome: int, weight: int = 1) -> None:
        blocks = self.blocks
        if blocks and place >= (block := blocks[-1]).until and block.items < self.BLOCK:
            block.until = place + 1
        elif place >= self.until:
            blocks.append(block := Block(place + 1))
            if len(blocks) > self.BLOCKS:
                self.since = blocks.pop(0).until
        elif place >= self.since:
            block = next(each for each in blocks if place < each.until)
        else:
            return
        block.items += weight
        if outcome >= len(block.counts):
            block.counts += [0] * (outcome + 1 - len(block.counts))
        block.counts[outcome] += weight

    def counts(self, outcomes: int = 0) -> list[int]:
        """By outcome, for at least so many."""
        rows = [block.counts for block in self.blocks]
        return list(map(sum, zip_longest([0] * outcomes, *rows, fillvalue=0)))
