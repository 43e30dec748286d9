"""Notices when an error rate rises, for the memory that shrinks on drift."""

from dataclasses import dataclass

import numpy as np
from river.drift import ADWIN
from scipy.special import entr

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
