"""A sliding window."""

from icsl_stream.memory.base import Memory


class WindowMemory(Memory):
    """The newest rows, in the room of both stores."""

    def __init__(self, short_size: int, long_size: int) -> None:
        super().__init__(short_size + long_size, 0)

    def _make_room(self) -> list[int]:
        return self._keep_newest(self._short_size)

    def _keep_newest(self, count: int) -> list[int]:
        return self._remove(list(range(len(self.rows) - count)))
