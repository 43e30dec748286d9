"""The streams that are held in RAM. All that they hold is also stored."""

from collections import OrderedDict
from itertools import islice
from time import monotonic
from typing import NamedTuple

from icsl_stream.engine.stream import Stream

IDLE_S = 600  # long against the few milliseconds that it takes to load a stream again
SHARED_S = 5


class _CachedStream(NamedTuple):
    """A loaded stream, its size in bytes, and when it was last used."""

    stream: Stream
    size: int
    used_at: float


class StreamCache:
    """A least-recently-used cache of loaded streams, within a limit of bytes.

    A stream leaves when it has been idle for `IDLE_S`, or sooner to make room.
    """

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._streams: OrderedDict[str, _CachedStream] = OrderedDict()  # least recently used first
        self._size = 0

    @property
    def is_shared(self) -> bool:
        """Whether two streams or more have run within `SHARED_S`, and may wait for each other."""
        earlier = next(islice(reversed(self._streams.values()), 1, None), None)
        return earlier is not None and monotonic() - earlier.used_at < SHARED_S

    def lacks(self, name: str) -> bool:
        return name not in self._streams

    def peek(self, name: str) -> Stream | None:
        return cached.stream if (cached := self._streams.get(name)) else None

    def take(self, name: str) -> Stream | None:
        if not (cached := self._streams.pop(name, None)):
            return None
        self._size -= cached.size
        return cached.stream

    def keep(self, name: str, stream: Stream) -> None:
        size = stream.size_bytes()
        self.make_room(size)
        self._streams[name] = _CachedStream(stream, size, monotonic())
        self._size += size

    def make_room(self, size: int = 0) -> None:
        while self._streams:
            name, oldest = next(iter(self._streams.items()))
            if self._size + size <= self.limit_bytes and monotonic() - oldest.used_at < IDLE_S:
                return
            self.take(name)
