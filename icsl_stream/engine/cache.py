"""The streams that are held in RAM. All that they hold is also stored."""

from collections import OrderedDict
from time import monotonic
from typing import NamedTuple

from icsl_stream.engine.stream import Stream

IDLE_S = 600


class _Held(NamedTuple):
    stream: Stream
    size: int
    used_at: float


class StreamCache:
    """A stream leaves when it has been idle for `IDLE_S`, or sooner to make room."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._held: OrderedDict[str, _Held] = OrderedDict()  # least recently used first
        self._size = 0

    def lacks(self, name: str) -> bool:
        return name not in self._held

    def peek(self, name: str) -> Stream | None:
        return held.stream if (held := self._held.get(name)) else None

    def take(self, name: str) -> Stream | None:
        if not (held := self._held.pop(name, None)):
            return None
        self._size -= held.size
        return held.stream

    def keep(self, name: str, stream: Stream) -> None:
        size = stream.size_bytes()
        self.make_room(size)
        self._held[name] = _Held(stream, size, monotonic())
        self._size += size

    def make_room(self, size: int = 0) -> None:
        while self._held:
            name, oldest = next(iter(self._held.items()))
            if self._size + size <= self.limit_bytes and monotonic() - oldest.used_at < IDLE_S:
                return
            self.take(name)
