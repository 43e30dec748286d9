"""A window that shrinks when drift is detected."""

from itertools import pairwise

import numpy as np

from icsl_stream.drift.error_rise import ErrorRiseDetector
from icsl_stream.memory.neighbours import doubts
from icsl_stream.memory.rows import Rows
from icsl_stream.memory.space import Space
from icsl_stream.memory.window import WindowMemory

CHECK_ROWS = 64  # from one check to the next; also the fewest rows that a drift leaves
VOTING_ROWS = 512


class ShrinkingMemory(WindowMemory):
    """Tests each row against the label of its nearest earlier one. When that error rises, the
    rows from before the rise leave, and the window grows again from there."""

    def __init__(self, short_size: int, long_size: int, space: Space) -> None:
        super().__init__(short_size, long_size)
        self._space, self._detector = space, ErrorRiseDetector()

    def add(self, new: Rows) -> list[int]:
        checks = np.flatnonzero((new.index + 1) % CHECK_ROWS == 0) + 1
        left = []
        for start, end in pairwise([0, *checks.tolist(), None]):
            left += super().add(new[start:end])
            if end is not None:
                left += self._check()
        return left

    def state(self) -> bytes:
        return self._detector.state()

    def restore(self, stored: Rows, state: bytes) -> list[int]:
        if state:
            self._detector = ErrorRiseDetector(state)
        return super().add(stored)

    def _check(self) -> list[int]:
        rows, kept = self.rows[-VOTING_ROWS:], len(self.rows)
        errors = doubts(self._space(rows.x), rows.y, CHECK_ROWS, voters=1).astype(bool).tolist()
        for tested, wrong in enumerate(errors, 1):
            if rise := self._detector.add(wrong):
                kept = max(CHECK_ROWS, rise.labels_since + len(errors) - tested)
        return self._keep_newest(kept)
