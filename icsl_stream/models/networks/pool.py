"""Combines a network's probabilities with the built-in model's, weighted by their track records."""

import numpy as np
from msgspec import Struct, field

READOUTS = 3  # the built-in model, the network, and the class rates, which both of them include
FLOORS = np.array([1e-6, 1e-3, 1e-3])  # so that no source alone can rule a class out
HALF_LIFE = 2000  # the labels after which evidence counts half
BLOCK_LABELS = 64  # errors come in runs, so the variance is taken over blocks of so many labels
DAMPING = 10  # how firmly each update holds the powers back, in units of Fisher information
LARGEST_STEP = 0.25  # of a power, in one Newton step
NEWTON_STEPS = 4


def readouts(builtin: np.ndarray, network: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The log probabilities of the three sources, as [events, classes, READOUTS].

    `builtin` and `network` are [events, classes], and `rates` is [classes].
    """
    stacked = np.stack(np.broadcast_arrays(builtin, network, rates), 2)
    return np.log(np.maximum(stacked, FLOORS), dtype=np.float32)


class OpinionPool(Struct):
    """A logarithmic opinion pool, whose two exponents are learned online.

    The pooled probability is proportional to

        builtin * (builtin / rates) ** powers[0] * (network / rates) ** powers[1]

    The powers apply only as far as they have beaten the built-in model on labels that they were not
    yet fitted to: not at all up to two standard errors, and fully from three. The fields are stored
    by name.
    """

    powers: np.ndarray = field(default_factory=lambda: np.zeros(2))
    # The Fisher information about the powers [2, 2] from the labels so far.
    information: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    gain: float = 0.0  # the log loss that the powers have saved
    gain_variance: float = 0.0
    # The gains of the labels that do not fill a block yet.
    open_block: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        """From `readouts` [events, classes, READOUTS] to probabilities [events, classes]."""
        trust = np.clip(self.gain / np.sqrt(self.gain_variance + 1) - 2, 0, 1)
        return _pooled(logs, trust * self.powers)

    def review(self, logs: np.ndarray, labels: np.ndarray) -> None:
        """Score the current powers on these events' `labels` [events], and then refit them."""
        decay = 0.5 ** (len(labels) / HALF_LIFE)
        truth = (np.arange(len(labels)), labels)
        # Here and below, one label that was thought impossible must not outweigh all the rest.
        ratios = (_pooled(logs, self.powers)[truth] / np.exp(logs[..., 0][truth])).clip(0.05, 20)
        each = np.append(self.open_block, np.log(ratios))
        whole, self.open_block = np.split(each, [len(each) - len(each) % BLOCK_LABELS])
        gains = _by_block(whole)
        self.gain = float(decay * self.gain + gains.sum())
        self.gain_variance = float(decay**2 * self.gain_variance + gains @ gains)

        start = self.powers
        known = decay * self.information + DAMPING * np.eye(2)
        log_ratios = _log_ratios(logs)
        for _ in range(NEWTON_STEPS):  # on the log loss, held back by what earlier labels showed
            shares = _pooled(logs, self.powers)
            centred = log_ratios - np.einsum("nc,ncr->nr", shares, log_ratios)[:, None]
            gradients = _by_block(centred[truth].clip(-5, 5))
            gained = np.einsum("nc,ncr,ncs->rs", shares, centred, centred) + gradients.T @ gradients
            step = np.linalg.solve(known + gained, gradients.sum(0) - known @ (self.powers - start))
            self.powers = self.powers + step / max(1, abs(step).max() / LARGEST_STEP)
        self.information = decay * self.information + gained


def _log_ratios(logs: np.ndarray) -> np.ndarray:
    """What each model adds to the class rates, as log ratios [events, classes, 2]."""
    return logs[..., :2] - logs[..., 2:]


def _pooled(logs: np.ndarray, powers: np.ndarray) -> np.ndarray:
    scores = logs[..., 0] + _log_ratios(logs) @ powers
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _by_block(values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.arange(0, len(values), BLOCK_LABELS), dtype=np.float64)
