"""Envelopes that have been fetched and wait for the engine."""

import asyncio

from icsl_stream.messages.inputs import Source

FULL_BYTES = 4 << 20


class Backlog:
    """Partitions take turns, and what comes during one batch makes the next one larger."""

    def __init__(self) -> None:
        self._waiting: dict[int, list[Source]] = {}
        self._arrived = asyncio.Event()

    def add(self, partition: int, envelopes: list[Source]) -> None:
        if envelopes:
            self._waiting.setdefault(partition, []).extend(envelopes)
            self._arrived.set()

    async def wait(self) -> None:
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()

    def peek(self) -> tuple[int, list[Source]] | None:
        """The partition whose turn it is."""
        return next(((number, list(own)) for number, own in self._waiting.items()), None)

    def end_turn(self, partition: int, done: int) -> None:
        self.add(partition, self._waiting.pop(partition)[done:])

    def full(self) -> list[int]:
        sizes = {p: sum(envelope.size for envelope in own) for p, own in self._waiting.items()}
        return [partition for partition, size in sizes.items() if size >= FULL_BYTES]

    def clear(self) -> None:
        self._waiting.clear()
