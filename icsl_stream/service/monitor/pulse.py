"""Tells a duty that is stuck from one that works, or waits for a broker."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from time import monotonic
from traceback import format_stack


class Heartbeat:
    """A duty beats in each of its loops, those that replay a changelog or retry a write too."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._thread = 0

    @contextmanager
    def expected(self) -> Iterator[None]:
        self._thread = get_ident()
        self.beat()
        try:
            yield
        finally:
            self._last = None

    def beat(self) -> None:
        self._last = monotonic()

    def beating(self, ask: Callable[[], bool]) -> Callable[[], bool]:
        """For a loop elsewhere, which asks in each turn whether it should stop."""

        def beat_and_ask() -> bool:
            self.beat()
            return ask()

        return beat_and_ask

    @property
    def silent_s(self) -> float:
        return 0 if (last := self._last) is None else monotonic() - last

    def stack(self) -> str:
        return "".join(format_stack(sys._current_frames()[self._thread]))
