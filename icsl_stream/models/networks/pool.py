"""Weighs a network against the built-in model, by their track record."""

import numpy as np
from msgspec import Struct, field

READOUTS = 3  # the built-in model, the network, and the classes' rates, which both include
FLOORS = np.array([1e-6, 1e-3, 1e-3])  # so that no read-out alone can rule a class out
HALF_LIFE = 2000  # labels
RUN_LABELS = 64  # errors come in runs, so evidence is counted by blocks of labels
DOUBT = 10  # in units of Fisher information
LARGEST_STEP = 0.25
NEWTON_STEPS = 4


def readouts(builtin: np.ndarray, network: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Logarithms, [events, classes, READOUTS]."""
    stacked = np.stack(np.broadcast_arrays(builtin, network, rates), 2)
    return np.log(np.maximum(stacked, FLOORS), dtype=np.float32)


class Pool(Struct):
    """Multiplies the built-in model's probabilities by powers of what each model adds to the rates.

    The powers count only as far as they have beaten the built-in model on labels that they had
    not seen: not at all up to two standard errors, and fully from three.
    """

    powers: np.ndarray = field(default_factory=lambda: np.zeros(2))
    information: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    gain: float = 0.0  # in log loss
    gain_variance: float = 0.0
    open_block: np.ndarray = field(default_factory=lambda: np.zeros(0))  # gains not yet counted

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        trust = np.clip(self.gain / np.sqrt(self.gain_variance + 1) - 2, 0, 1)
        return _pooled(logs, trust * self.powers)

    def review(self, logs: np.ndarray, labels: np.ndarray) -> None:
        kept, truth = 0.5 ** (len(labels) / HALF_LIFE), (np.arange(len(labels)), labels)
        # Here and below, one label that was thought impossible must not outweigh all the rest.
        ratios = (_pooled(logs, self.powers)[truth] / np.exp(logs[..., 0][truth])).clip(0.05, 20)
        each = np.append(self.open_block, np.log(ratios))
        whole, self.open_block = np.split(each, [len(each) - len(each) % RUN_LABELS])
        gains = _by_block(whole)
        self.gain = float(kept * self.gain + gains.sum())
        self.gain_variance = float(kept**2 * self.gain_variance + gains @ gains)

        start, known = self.powers, kept * self.information + DOUBT * np.eye(2)
        evidence = _evidence(logs)
        for _ in range(NEWTON_STEPS):  # on the log loss, held back by what earlier labels showed
            shares = _pooled(logs, self.powers)
            centred = evidence - np.einsum("nc,ncr->nr", shares, evidence)[:, None]
            slopes = _by_block(centred[truth].clip(-5, 5))
            gained = np.einsum("nc,ncr,ncs->rs", shares, centred, centred) + slopes.T @ slopes
            step = np.linalg.solve(known + gained, slopes.sum(0) - known @ (self.powers - start))
            self.powers = self.powers + step / max(1, abs(step).max() / LARGEST_STEP)
        self.information = kept * self.information + gained


def _evidence(logs: np.ndarray) -> np.ndarray:
    return logs[..., :2] - logs[..., 2:]


def _pooled(logs: np.ndarray, powers: np.ndarray) -> np.ndarray:
    scores = logs[..., 0] + _evidence(logs) @ powers
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _by_block(values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.arange(0, len(values), RUN_LABELS), dtype=np.float64)
