"""Weighs a network against the built-in model, by their track record."""

import numpy as np
from msgspec import Struct, field

READOUTS = 3  # the built-in model, the network, and the classes' rates, which both include
FLOORS = np.array([1e-6, 1e-3, 1e-3])  # so that no read-out alone can rule a class out
HALF_LIFE = 2000  # labels
DOUBT = 10  # in units of Fisher information
LARGEST_STEP = 0.25
NEWTON_STEPS = 4


def readouts(builtin: np.ndarray, network: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Logarithms, [events, classes, READOUTS]."""
    stacked = np.stack(np.broadcast_arrays(builtin, network, rates), 2)
    return np.log(np.maximum(stacked, FLOORS), dtype=np.float32)


class Pool(Struct):
    """A product of powers of the read-outs. The network starts with no weight, and earns it."""

    weights: np.ndarray = field(default_factory=lambda: np.eye(READOUTS)[0])
    information: np.ndarray = field(default_factory=lambda: np.zeros((READOUTS, READOUTS)))

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        scores = logs @ self.weights
        odds = np.exp(scores - scores.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def review(self, logs: np.ndarray, labels: np.ndarray) -> None:
        """Minimise these labels' log loss, held back by what earlier ones have shown."""
        start, kept = self.weights, 0.5 ** (len(labels) / HALF_LIFE) * self.information
        known = kept + DOUBT * np.eye(READOUTS)
        for _ in range(NEWTON_STEPS):
            shares = self(logs)
            centred = logs - np.einsum("nc,ncr->nr", shares, logs)[:, None]
            # One label that was thought impossible must not flatten all the rest.
            slope = centred[np.arange(len(labels)), labels].clip(-5, 5).sum(0)
            gained = np.einsum("nc,ncr,ncs->rs", shares, centred, centred)
            step = np.linalg.solve(known + gained, slope - known @ (self.weights - start))
            self.weights = self.weights + step / max(1, abs(step).max() / LARGEST_STEP)
        self.information = kept + gained
