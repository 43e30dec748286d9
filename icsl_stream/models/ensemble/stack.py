"""Combines the members' scores by a logistic regression on what they said of past events.

This is stacking (Wolpert, 1992). The scores are those that were given before the labels came, so
the fit sees each member as it really performs, with the stream's own delay.
"""

from collections.abc import Collection
from enum import IntEnum

import numpy as np
from msgspec import Struct

from icsl_stream.features.history.layout import MAX_CLASSES, MODELS, Layout
from icsl_stream.memory.long_memory import Sample

LOWEST_SCORE = -14.0  # a log probability
NEWTON_STEPS = 6


class Member(IntEnum):
    """The models whose scores are combined, the costliest first."""

    READOUTS = 0
    TREES = 1
    EFFECTS = 2


def scores_of(history: np.ndarray, layout: Layout) -> np.ndarray:
    """A view [events, slots, members] of the log probabilities in these history vectors."""
    return history[:, layout.input_count :].reshape(len(history), len(layout.classes), MODELS)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.max(1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(1, keepdims=True))


class Stack(Struct, array_like=True):
    """Weights for some members' scores, and a bias for each class that they were fitted to."""

    members: list[Member]
    weights: np.ndarray
    slots: np.ndarray
    bias: np.ndarray

    @classmethod
    def prior(cls, members: Collection[Member], slots: np.ndarray, trust: float) -> "Stack":
        """`trust` is the read-outs' weight before any evidence. The others share the rest."""
        members = sorted(members)
        weights = np.array([trust, (1 - trust) / 2, (1 - trust) / 2])[members] + 1e-6
        return cls(members, weights / weights.sum(), slots, np.zeros(len(slots)))

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """[events, its slots], from the result of `scores_of`."""
        return log_softmax(_chosen(scores, self.slots, self.members) @ self.weights + self.bias)

    def fitted(self, sample: Sample, layout: Layout, doubt: np.ndarray) -> tuple["Stack", float]:
        """The best stack near this one that has no negative weight, and its log loss.

        `doubt` is the strength of the pull towards this one, in units of Fisher information: for
        each `Member`'s weight, and then for the bias.
        """
        y = self.slots.searchsorted(sample.rows["slot"])
        offsets = sample.offsets[:, self.slots]
        counts = np.exp(-offsets[np.arange(len(y)), y])  # the rows that each stands for
        scores = _chosen(scores_of(sample.rows["history"], layout), self.slots, self.members)
        scores = scores - scores[:, np.bincount(y, counts).argmax(), None]
        # Scores are centred where this stack is least sure, so that the weights can sharpen it
        # without shifting a class's mean probability.
        shares = np.exp(log_softmax(scores @ self.weights + self.bias))
        mass = counts[:, None] * shares * (1 - shares) + 1e-30
        centre = (mass * (scores @ self.weights)).sum(0) / mass.sum(0)
        classes = np.tile(np.eye(len(self.slots)), (len(y), 1, 1))
        design = np.concatenate([scores - centre[:, None], classes], 2)
        prior = np.append(self.weights, self.bias + centre * self.weights.sum())
        doubt = doubt[[*self.members, *[MODELS] * len(self.slots)]]

        count = len(self.members)
        values, loss = _newton(design, y, offsets, prior, doubt)
        while values[:count].min() < -1e-3:
            lowest = values[:count].argmin()
            prior[lowest] = 0
            doubt[lowest] = 1e9
            values, loss = _newton(design, y, offsets, prior, doubt)
        weights = values[:count].clip(0)
        return Stack(
            self.members, weights, self.slots, values[count:] - centre * weights.sum()
        ), loss


def blended(
    stack: Stack | None, scores: np.ndarray, readouts: np.ndarray | None, slots: np.ndarray
) -> np.ndarray:
    """Probabilities [events, classes], given the read-outs' own unless they rest.

    `slots` has each class's slot. The read-outs' scores are written into `scores`, and they alone
    answer for a class that the stack was not fitted to.
    """
    has_slot = slots < MAX_CLASSES
    exact = scores.astype(float)  # the read-outs' in float16 would make batching visible
    if readouts is not None:
        logs = np.log(readouts[:, has_slot] + np.exp(LOWEST_SCORE))
        scores[:, slots[has_slot], Member.READOUTS] = logs
        exact[:, slots[has_slot], Member.READOUTS] = logs
    if not stack:
        assert readouts is not None, "they rest only while there is a stack"
        return readouts
    is_stacked = np.isin(slots, stack.slots)
    if readouts is None:
        readouts = np.tile(np.where(is_stacked, 1, np.exp(LOWEST_SCORE)), (len(scores), 1))
    stacked = np.exp(stack.log_probabilities(exact))
    stacked = stacked[:, stack.slots.searchsorted(slots[is_stacked])] + 1e-12
    shares = readouts / readouts.sum(1, keepdims=True)
    mass = shares[:, is_stacked].sum(1, keepdims=True)
    shares[:, is_stacked] = stacked * mass / stacked.sum(1, keepdims=True)
    return shares


def _newton(
    design: np.ndarray, y: np.ndarray, offsets: np.ndarray, prior: np.ndarray, doubt: np.ndarray
) -> tuple[np.ndarray, float]:
    """`design` is [rows, classes, parameters]. A step that raises the loss is halved."""
    rows = np.arange(len(design))
    flat = design.reshape(-1, len(prior))
    truth = design[rows, y].sum(0)
    values = best = prior
    best_total = best_loss = np.inf
    for _ in range(NEWTON_STEPS):
        logs = log_softmax((flat @ values).reshape(design.shape[:2]) + offsets)
        loss = -logs[rows, y].sum()
        total = loss + doubt @ (values - prior) ** 2 / 2
        if total > best_total:
            values = (values + best) / 2
            continue
        is_settled = best_total - total < 0.05
        best, best_total, best_loss = values, total, loss
        if is_settled:
            break
        shares = np.exp(logs)
        means = np.einsum("nc,ncp->np", shares, design)
        hessian = (flat.T * shares.ravel()) @ flat - means.T @ means + np.diag(doubt)
        gradient = means.sum(0) - truth + doubt * (values - prior)
        values = values - np.linalg.solve(hessian, gradient)
    return best, float(best_loss)


def _chosen(scores: np.ndarray, slots: np.ndarray, members: list[Member]) -> np.ndarray:
    """For a class that a member did not know, it goes by the read-outs if they ran."""
    scores = scores[:, slots].astype(float)
    own = scores[:, :, members]
    return np.fmax(np.where(np.isnan(own), scores[:, :, [Member.READOUTS]], own), LOWEST_SCORE)
