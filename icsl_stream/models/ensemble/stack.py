"""Combines the members' scores by a logistic regression on what they said of past events.

This is stacking (Wolpert, 1992). The scores are those that were given before the labels came, so
the fit sees each member as it really performs, with the stream's own delay.

An event's scores are log probabilities. They stand at the end of its history vector, with each
member's side by side for each class slot.
"""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import compiled, inner
from icsl_stream.features.history.layout import MAX_CLASSES, MODELS, Layout
from icsl_stream.memory.long_memory import Sample

LOWEST_SCORE = -14.0
LEAST_PROBABILITY = float(np.exp(LOWEST_SCORE))
NEWTON_STEPS = 6


class Member(IntEnum):
    """The models whose scores are combined, the costliest first."""

    READOUTS = 0
    TREES = 1
    EFFECTS = 2


def scores_of(history: np.ndarray, layout: Layout) -> np.ndarray:
    """A view [events, slots, members] of the scores in these history vectors."""
    return history[:, layout.input_count :].reshape(len(history), len(layout.classes), MODELS)


class ScoredRows(NamedTuple):
    """Rows to fit or judge a stack on. They lie along the last axis, where NumPy is quickest."""

    scores: np.ndarray  # [members, classes, rows]
    truth: np.ndarray  # [classes, rows], one-hot
    offsets: np.ndarray  # [classes, rows], as in `Sample`
    counts: np.ndarray  # the rows that each stands for

    @classmethod
    def of(cls, sample: Sample, slots: np.ndarray, layout: Layout) -> "ScoredRows":
        """The rows must be of the classes in `slots`."""
        rows = sample.rows
        scores = np.empty((MODELS, len(slots), len(rows)))
        stored = np.array(rows["history"][:, layout.input_count :], np.float32, order="C")
        _read_all_scores(stored, np.array(slots, int), scores)
        truth = (slots[:, None] == rows["slot"]).astype(float)
        offsets = sample.offsets.T[slots]
        return cls(scores, truth, offsets, np.exp(-(offsets * truth).sum(0)))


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

    def log_probabilities(self, rows: ScoredRows) -> np.ndarray:
        """[classes, rows]."""
        return _log_softmax(_logits(rows.scores[self.members], self.weights, self.bias))

    def fitted(self, rows: ScoredRows, doubt: np.ndarray) -> tuple["Stack", float]:
        """The best stack near this one that has no negative weight, and its log loss.

        `doubt` is the strength of the pull towards this one, in units of Fisher information: for
        each `Member`'s weight, and then for the bias.
        """
        scores = rows.scores[self.members]
        scores -= scores[:, [(rows.truth @ rows.counts).argmax()]]
        # Scores are centred where this stack is least sure, so that the weights can sharpen it
        # without shifting a class's mean probability.
        logits = _logits(scores, self.weights, self.bias)
        shares = np.exp(_log_softmax(logits))
        mass = rows.counts * shares * (1 - shares) + 1e-30
        centre = np.vecdot(mass, logits) / mass.sum(1) - self.bias
        scores -= centre[:, None]
        prior = np.append(self.weights, self.bias + centre * self.weights.sum())
        doubt = doubt[[*self.members, *[MODELS] * len(self.slots)]]

        count = len(self.members)
        values, loss = _newton(rows._replace(scores=scores), prior, doubt)
        while values[:count].min() < -1e-3:
            lowest = values[:count].argmin()
            prior[lowest] = 0
            doubt[lowest] = 1e9
            values, loss = _newton(rows._replace(scores=scores), prior, doubt)
        weights = values[:count].clip(0)
        bias = values[count:] - centre * weights.sum()
        return Stack(self.members, weights, self.slots, bias), loss


def _logits(scores: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return (weights @ scores.reshape(len(weights), -1)).reshape(scores.shape[1:]) + bias[:, None]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(0)
    return logits - np.log(np.exp(logits).sum(0))


def _newton(rows: ScoredRows, prior: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and then the biases. A step that raises the loss is halved."""
    scores = rows.scores
    count = len(scores)
    flat = scores.reshape(count, -1)
    values = best = prior
    best_total = best_loss = np.inf
    for _ in range(NEWTON_STEPS):
        logs = _log_softmax(_logits(scores, values[:count], values[count:]) + rows.offsets)
        loss = -np.vdot(logs, rows.truth)
        total = loss + doubt @ (values - prior) ** 2 / 2
        if total > best_total:
            values = (values + best) / 2
            continue
        is_settled = best_total - total < 0.05
        best, best_total, best_loss = values, total, loss
        if is_settled:
            break
        shares = np.exp(logs)
        errors = shares - rows.truth
        weighted = scores * shares
        means = np.concatenate([weighted.sum(1), shares])  # of each parameter's input
        mixed = weighted.sum(2)
        squares = np.block(
            [[weighted.reshape(count, -1) @ flat.T, mixed], [mixed.T, np.diag(shares.sum(1))]]
        )
        gradient = np.append(flat @ errors.ravel(), errors.sum(1)) + doubt * (values - prior)
        values = values - np.linalg.solve(squares - means @ means.T + np.diag(doubt), gradient)
    return best, float(best_loss)


class Blender(NamedTuple):
    """A stack as it applies to a stream's present classes."""

    slots: np.ndarray  # per class
    weights: np.ndarray  # per `Member`
    bias: np.ndarray  # per class; NaN for one that the stack was not fitted to
    first_score: int  # its place in a history vector
    odds: np.ndarray  # per class, for the last event

    @classmethod
    def of(cls, stack: Stack | None, slots: np.ndarray, layout: Layout) -> "Blender":
        weights = np.zeros(MODELS)
        bias = np.full(MAX_CLASSES + 1, np.nan)
        if stack:
            weights[stack.members] = stack.weights
            bias[stack.slots] = stack.bias
        return cls(slots, weights, bias[slots], layout.input_count, np.zeros(len(slots)))


@compiled
def blend(blender: Blender, history: np.ndarray, has_readouts: bool, shares: np.ndarray) -> None:
    """Write the stack's probabilities over `shares` [events, classes].

    Those are the read-outs' if they have run, and are then added to the scores in `history`. They
    alone answer for a class that the stack was not fitted to.
    """
    slots, bias, odds = blender.slots, blender.bias, blender.odds
    for event in range(len(shares)):
        scores, own = history[event, blender.first_score :], shares[event]
        total = stacked = stacked_odds = 0.0
        for label in range(len(slots)):
            if not has_readouts:
                own[label] = LEAST_PROBABILITY if np.isnan(bias[label]) else 1
            elif slots[label] < MAX_CLASSES:
                scores[MODELS * slots[label]] = np.log(own[label] + LEAST_PROBABILITY)
            total += own[label]
            if not np.isnan(bias[label]):
                logit = bias[label]
                for member in range(MODELS):
                    logit += blender.weights[member] * _score(scores, slots[label], member)
                odds[label] = np.exp(logit)
                stacked += own[label]
                stacked_odds += odds[label]
        for label in range(len(slots)):
            if not np.isnan(bias[label]):
                own[label] = stacked * (odds[label] / stacked_odds + 1e-12)
            own[label] /= total


@inner
def write_scores(odds: np.ndarray, slots: np.ndarray, member: int, scores: np.ndarray) -> None:
    """Turn a member's log odds for these slots into its part of an event's scores."""
    highest = -np.inf
    for at in range(len(slots)):
        highest = max(highest, odds[at])
    total = 0.0
    for at in range(len(slots)):
        total += np.exp(odds[at] - highest)
    for at in range(len(slots)):
        scores[MODELS * slots[at] + member] = max(odds[at] - highest - np.log(total), LOWEST_SCORE)


@inner
def _score(scores: np.ndarray, slot: int, member: int) -> float:
    """For a class that the member did not know, it goes by the read-outs if they ran."""
    score = scores[MODELS * slot + member]
    if np.isnan(score):
        score = scores[MODELS * slot + Member.READOUTS.value]
    return score if score > LOWEST_SCORE else LOWEST_SCORE


@compiled
def _read_all_scores(stored: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    for member in range(MODELS):
        for at in range(len(slots)):
            for row in range(len(stored)):
                out[member, at, row] = _score(stored[row], slots[at], member)
