"""Counts over the latest items of a stream, in little room."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar

from msgspec import Struct


class WindowBlock(Struct, array_like=True, gc=False):
    until: int  # it covers the places from the previous block's `until` up to this one
    items: int = 0
    counts: list[int] = []  # by outcome

    def add(self, outcome: int, items: int) -> None:
        if outcome >= len(self.counts):
            self.counts += [0] * (outcome + 1 - len(self.counts))
        self.counts[outcome] += items
        self.items += items


class Window(Struct, array_like=True, gc=False):
    """Items leave a block at a time. Each has a place in the stream, by which it can be amended.

    >>> window = Window()
    >>> window.extend(range(250), outcomes=[0, 1] * 125)
    >>> window.amend(249, outcome=1, weight=-1)
    >>> window.amend(3, outcome=1, weight=-1)  # has left
    >>> window.counts()
    [75, 74]
    """

    BLOCK: ClassVar[int] = 100
    BLOCKS: ClassVar[int] = 2

    since: int = 0
    blocks: list[WindowBlock] = []

    @property
    def until(self) -> int:
        return self.blocks[-1].until if self.blocks else self.since

    @property
    def room(self) -> int:
        """How many more items fill a block."""
        left = self.BLOCK - self.blocks[-1].items if self.blocks else 0
        return left if left > 0 else self.BLOCK

    def extend(self, places: Sequence[int], outcomes: list[int]) -> None:
        """The places rise, from `until` on."""
        blocks, start = self.blocks, 0
        while part := outcomes[start : start + self.room]:
            if not blocks or blocks[-1].items >= self.BLOCK:
                blocks.append(WindowBlock(0))
                if len(blocks) > self.BLOCKS:
                    self.since = blocks.pop(0).until
            start += len(part)
            blocks[-1].until = places[start - 1] + 1
            for outcome in set(part):
                blocks[-1].add(outcome, part.count(outcome))

    def amend(self, place: int, outcome: int, weight: int) -> None:
        """Add an item at any place that the window still reaches, or with weight -1 take it out."""
        if place >= self.until:
            self.extend([place], [outcome])
        elif place >= self.since:
            next(block for block in self.blocks if place < block.until).add(outcome, weight)

    def keep_outcomes(self, kept: list[int]) -> None:
        """Drop the counts of all other outcomes, and number these from 0."""
        for block in self.blocks:
            block.counts = [
                block.counts[outcome] for outcome in kept if outcome < len(block.counts)
            ]

    def counts(self, outcomes: int = 0) -> list[int]:
        """By outcome, for at least so many."""
        rows = [block.counts for block in self.blocks]
        return list(map(sum, zip_longest([0] * outcomes, *rows, fillvalue=0)))
