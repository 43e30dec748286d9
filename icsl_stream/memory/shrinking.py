"""A sliding window that drops the rows from before a drift, which it finds with ADWIN."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from river.drift import ADWIN
from scipy.special import entr

from icsl_stream.memory.by_age import WindowMemory
from icsl_stream.memory.distances import Space, doubts
from icsl_stream.memory.rows import Rows

WINDOW = 8192
FALSE_ALARM_BOUND = 0.04  # ADWIN's delta


@dataclass(frozen=True)
class ErrorRise:
    error_before: float
    error_now: float
    labels_before: int
    labels_since: int


class ErrorRiseDetector:
    """River's ADWIN over right and wrong predictions, reporting rises only.

    ADWIN can only be saved by pickle, so the state is the errors that it has read.

    >>> detector = ErrorRiseDetector()
    >>> [rise.error_now for wrong in [False] * 500 + [True] * 100 if (rise := detector.add(wrong))]
    [1.0]
    """

    def __init__(self, state: bytes = b"\x01") -> None:
        bits = np.unpackbits(np.frombuffer(state, np.uint8))
        self._restart(bits[bits.argmax() + 1 :].tobytes())

    def state(self) -> bytes:
        """Eight errors a byte, after a 1 that marks where they start."""
        marked = (b"\x01" + self._errors).rjust(len(self._errors) // 8 * 8 + 8, b"\x00")
        return np.packbits(np.frombuffer(marked, np.uint8)).tobytes()

    def add(self, wrong: bool) -> ErrorRise | None:
        self._errors.append(wrong)
        self._adwin.update(float(wrong))
        if self._adwin.drift_detected:
            change = _likeliest_change(np.array(self._errors, np.float64))
            self._restart(b"")
            return change if change.error_now > change.error_before else None
        if len(self._errors) >= WINDOW:
            self._restart(bytes(self._errors[WINDOW // 2 :]))
        return None

    def _restart(self, errors: bytes) -> None:
        self._errors = bytearray(errors)
        self._adwin = ADWIN(delta=FALSE_ALARM_BOUND)
        for wrong in errors:
            self._adwin.update(float(wrong))


def _likeliest_change(errors: np.ndarray) -> ErrorRise:
    """ADWIN does not say where the change was: take the split into two rates that fits best."""

    def surprise(wrong: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return labels * (entr(wrong / labels) + entr(1 - wrong / labels))

    wrong, labels = errors.cumsum()[:-1], np.arange(1, len(errors))
    cut = 1 + int((surprise(wrong, labels) + surprise(errors.sum() - wrong, labels[::-1])).argmin())
    before, since = errors[:cut], errors[cut:]
    return ErrorRise(round(float(before.mean()), 4), round(float(since.mean()), 4), cut, len(since))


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
