"""The memory strategy `shrinking`: a sliding window that drops the rows from before a drift."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from river.drift import ADWIN
from scipy.special import entr

from icsl_stream.memory.by_age import WindowMemory
from icsl_stream.memory.distances import DistanceSpace, neighbour_errors
from icsl_stream.memory.rows import Rows

MAX_ERRORS = 8192  # the detector then keeps only the newer half, which bounds its state
FALSE_ALARM_BOUND = 0.04  # ADWIN's delta


@dataclass(frozen=True)
class ErrorRise:
    """A change in the error rate, with the number of labels on each side of it."""

    error_before: float
    error_now: float
    labels_before: int
    labels_since: int


class ErrorRiseDetector:
    """Detects a rise in the error rate of a sequence of predictions. A fall is not reported.

    It uses River's ADWIN (Bifet and Gavaldà, "Learning from Time-Changing Data with Adaptive
    Windowing"). That can be saved only by pickle, so our state is the sequence of errors, which is
    replayed into a new ADWIN.

    >>> detector = ErrorRiseDetector()
    >>> [rise.error_now for wrong in [False] * 500 + [True] * 100 if (rise := detector.add(wrong))]
    [1.0]
    """

    def __init__(self, state: bytes = b"\x01") -> None:
        bits = np.unpackbits(np.frombuffer(state, np.uint8))
        self._restart(bits[bits.argmax() + 1 :].tobytes())

    def state(self) -> bytes:
        """The errors as bits, after a 1 bit that marks where they start."""
        marked = (b"\x01" + self._errors).rjust(len(self._errors) // 8 * 8 + 8, b"\x00")
        return np.packbits(np.frombuffer(marked, np.uint8)).tobytes()

    def add(self, wrong: bool) -> ErrorRise | None:
        self._errors.append(wrong)
        self._adwin.update(float(wrong))
        if self._adwin.drift_detected:
            change = _likeliest_change(np.array(self._errors, np.float64))
            self._restart(b"")
            return change if change.error_now > change.error_before else None
        if len(self._errors) >= MAX_ERRORS:
            self._restart(bytes(self._errors[MAX_ERRORS // 2 :]))
        return None

    def _restart(self, errors: bytes) -> None:
        self._errors = bytearray(errors)
        self._adwin = ADWIN(delta=FALSE_ALARM_BOUND)
        for wrong in errors:
            self._adwin.update(float(wrong))


def _likeliest_change(errors: np.ndarray) -> ErrorRise:
    """The split into two error rates that fits best, since ADWIN does not locate the change."""

    def negative_log_likelihood(wrong: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return labels * (entr(wrong / labels) + entr(1 - wrong / labels))

    wrong = errors.cumsum()[:-1]
    labels = np.arange(1, len(errors))
    cut = 1 + int(
        (
            negative_log_likelihood(wrong, labels)
            + negative_log_likelihood(errors.sum() - wrong, labels[::-1])
        ).argmin()
    )
    before = errors[:cut]
    since = errors[cut:]
    return ErrorRise(round(float(before.mean()), 4), round(float(since.mean()), 4), cut, len(since))


CHECK_ROWS = 64  # the rows between checks for drift, and the fewest rows that a drift leaves
VOTING_ROWS = 512  # the newest rows, among which a row's nearest neighbour is sought


class ShrinkingMemory(WindowMemory):
    """A sliding window that shrinks when the stream drifts.

    Each row's label is compared with that of its nearest earlier row. When the error of this
    nearest-neighbour rule rises, the rows from before the rise are evicted, and the window grows
    again from there.
    """

    def __init__(self, short_size: int, long_size: int, space: DistanceSpace) -> None:
        super().__init__(short_size, long_size)
        self._space = space
        self._detector = ErrorRiseDetector()

    def add(self, new: Rows) -> list[int]:
        checks = np.flatnonzero((new.index + 1) % CHECK_ROWS == 0) + 1
        evicted = []
        for start, end in pairwise([0, *checks.tolist(), None]):
            evicted += super().add(new[start:end])
            if end is not None:
                evicted += self._check()
        return evicted

    def state(self) -> bytes:
        return self._detector.state()

    def restore(self, stored: Rows, state: bytes) -> list[int]:
        if state:
            self._detector = ErrorRiseDetector(state)
        return super().add(stored)

    def _check(self) -> list[int]:
        rows = self.rows[-VOTING_ROWS:]
        kept = len(self.rows)
        errors = (
            neighbour_errors(self._space(rows.x), rows.y, CHECK_ROWS, voters=1)
            .astype(bool)
            .tolist()
        )
        for tested, wrong in enumerate(errors, 1):
            if rise := self._detector.add(wrong):
                kept = max(CHECK_ROWS, rise.labels_since + len(errors) - tested)
        return self._keep_newest(kept)
