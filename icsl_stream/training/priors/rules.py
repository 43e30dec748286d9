"""Synthetic streams whose label depends on the features, by a random rule that drifts."""

import numpy as np
from numpy.random import Generator

from icsl_stream.training.priors.processes import (
    autoregressive,
    concepts,
    draw_classes,
    log_uniform,
    runs,
)


def ruled_stream(
    random: Generator, rows: int, width: int, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draws features [rows, width] and labels [rows]."""
    x = _features(random, rows, width)
    classes = len(bias)
    causes = x[:, random.permutation(width)[: round(log_uniform(random, 1.5, width + 0.4))]]
    if random.random() < 0.2:  # what counts is the change from the recent past
        span = round(log_uniform(random, 1, 100))
        sums = np.pad(causes, ((span + 1, 0), (0, 0))).cumsum(0)
        causes = causes - random.uniform(0.5, 1) * (sums[span:-1] - sums[: -span - 1]) / span
    causes = (causes - causes.mean(0)) / (causes.std(0) + 1e-9)

    rule = [_linear, _network, _trees, _matches][random.choice(4, p=[0.25, 0.35, 0.25, 0.15])]
    weights = concepts(random, rows)
    lasting = random.choice([0, random.uniform(0, 3)])  # the part of the rule that never drifts
    scores = lasting * _standardised(rule(random, causes, classes))
    for weight in weights.T[weights.any(0)]:
        scores += weight[:, None] * _standardised(rule(random, causes, classes))
    scores = _standardised(scores)
    if random.random() < 0.4:  # an unseen cause, which makes runs of labels and of errors
        unseen = autoregressive(random, rows, classes, log_uniform(random, 2, 500))
        scores += log_uniform(random, 0.1, 2) * unseen
    return x, draw_classes(random, scores + bias, log_uniform(random, 0.01, 1.5))


def _features(random: Generator, rows: int, width: int) -> np.ndarray:
    """Correlated features that are independent in time, move slowly, or come sorted."""
    factors = max(1, round(width * log_uniform(random, 0.15, 1)))
    kind = random.choice(["independent", "moving", "sorted"], p=[0.35, 0.45, 0.2])
    if kind == "sorted":
        return _sorted_export(random, rows, width)
    x = random.normal(size=(rows, factors))
    if kind == "moving":
        usual = log_uniform(random, 1, 200)
        for column in x.T:
            memory = usual * random.lognormal()
            path = [
                autoregressive(random, rows, 1, memory)[:, 0],
                1.4 * np.sin(np.arange(rows) / (2 + memory)),
                random.normal(size=rows + 1)[runs(random, rows, 1 + memory)],
            ][random.choice(3, p=[0.6, 0.15, 0.25])]
            column[:] = path + log_uniform(random, 0.02, 1) * column
    own = log_uniform(random, 0.03, 1) * random.normal(size=(rows, width - factors))
    mixed = x @ random.normal(size=(factors, width - factors)) / np.sqrt(factors) + own
    return np.hstack([x, mixed])


def _sorted_export(random: Generator, rows: int, width: int) -> np.ndarray:
    """Whole numbers, as from a table sorted by its first columns, which then change slowest."""
    levels = random.integers(2, 16, size=width)
    keys = min(width, random.integers(2, 10))
    steps = random.geometric(log_uniform(random, 0.05, 0.9), rows).cumsum()
    x = random.integers(levels, size=(rows, width))
    x[:, :keys] = np.column_stack(np.unravel_index(steps % levels[:keys].prod(), levels[:keys]))
    return x.astype(float)


def _linear(random: Generator, x: np.ndarray, classes: int) -> np.ndarray:
    return x @ (random.normal(size=(x.shape[1], classes)) * random.lognormal(size=(x.shape[1], 1)))


def _network(random: Generator, x: np.ndarray, classes: int) -> np.ndarray:
    units = int(random.integers(4, 32))
    drive = log_uniform(random, 0.5, 3) * _standardised(_linear(random, x, units))
    activation = [np.tanh, np.abs, np.sin][random.integers(3)]
    return activation(drive + random.normal(size=units)) @ random.normal(size=(units, classes))


def _trees(random: Generator, x: np.ndarray, classes: int) -> np.ndarray:
    scores = np.zeros((len(x), classes))
    for _ in range(random.integers(1, 5)):
        node = np.zeros(len(x), int)
        for depth in range(random.integers(2, 7)):
            column = random.integers(x.shape[1], size=2**depth)
            cut = random.normal(0, 0.6, 2**depth)
            node = 2 * node + (x[np.arange(len(x)), column[node]] > cut[node])
        scores += random.normal(size=(node.max() + 1, classes))[node]
    return scores


def _matches(random: Generator, x: np.ndarray, classes: int) -> np.ndarray:
    """Scores [rows, classes] that depend on which pairs of features are close."""
    first, second = random.integers(x.shape[1], size=(2, random.integers(2, 7)))
    close = np.abs(x[:, first] - x[:, second]) < log_uniform(random, 0.2, 1)
    return close @ random.normal(size=(len(first), classes))


def _standardised(scores: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(0)
    return centred / (centred.std() + 1e-9)
