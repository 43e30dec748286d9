"""The static prior: tables from random structural causal models, in the manner of TabPFN's."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from icsl_stream.training.priors.processes import log_uniform
from icsl_stream.training.priors.streams import SyntheticStream, with_flaws

ACTIVATIONS: list[Callable[[np.ndarray], np.ndarray]] = [np.tanh, np.tanh, np.positive, np.positive]
ACTIVATIONS += [np.abs, np.sin, lambda x: np.maximum(x, 0)]


def causal_table(random: Generator, rows: int, width: int, bias: np.ndarray) -> SyntheticStream:
    """Draws a table from a sparse random neural network with noise at every node.

    Either the network's inputs are the features and the label comes from its last layer, or some of
    its nodes are the features and others give the label.
    """
    classes = len(bias)
    shows_causes = random.random() < 0.45
    count = width if shows_causes else round(log_uniform(random, 1.5, 12))
    causes, is_text = _causes(random, rows, count)
    depth = int(random.integers(1, 3 if shows_causes else 5))
    units = max(classes, round(log_uniform(random, 4, 32)), -(-(width + classes) // depth))
    layers = [_layer(random, _effects(random, causes, is_text), units)]
    for _ in range(depth - 1):
        layers.append(_layer(random, layers[-1], units))
    if shows_causes:
        x = causes
        scores = layers[-1] @ random.normal(size=(units, classes))
    else:
        nodes = np.hstack(layers)[:, random.permutation(depth * units)]
        x = nodes[:, :width].astype(float)
        scores = nodes[:, width : width + classes]
        is_text = np.zeros(width, bool)
    return with_flaws(random, x, is_text, _labels(random, _standardised(scores), bias))


def _causes(random: Generator, rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs [rows, count], and which of them are categories."""
    shape = rows, count
    causes = random.normal(size=shape) if random.random() < 0.6 else random.uniform(-2, 2, shape)
    if random.random() < 0.3:  # the rows come from a few populations
        centres = random.normal(0, log_uniform(random, 0.5, 3), (random.integers(2, 9), count))
        causes += centres[random.integers(len(centres), size=rows)]
    is_text = random.random(count) < random.choice([0, random.random(), 1], p=[0.7, 0.15, 0.15])
    is_text &= is_text.cumsum() <= 16
    levels = random.integers(2, random.integers(3, 8) + 1, size=is_text.sum())
    causes[:, is_text] = random.integers(levels, size=(rows, len(levels)))
    return causes, is_text


def _effects(random: Generator, causes: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """The inputs as numbers. They differ in strength, and each category has its own effect."""
    effects = causes.astype(np.float32)
    for column in np.flatnonzero(is_text):
        effects[:, column] = random.normal(size=8)[causes[:, column].astype(int)]
    return _standardised(effects) * random.lognormal(0, random.uniform(0, 1.5), len(is_text))


def _layer(random: Generator, parents: np.ndarray, units: int) -> np.ndarray:
    """From `parents` [rows, inputs] to a new layer's nodes [rows, units]."""
    shape = parents.shape[1], units
    edges = random.random(shape) < log_uniform(random, 0.15, 1.5)
    edges[random.integers(shape[0], size=units), np.arange(units)] = True
    drive = _standardised((parents @ (edges * random.normal(size=shape))).astype(np.float32))
    drive = log_uniform(random, 0.3, 2.5) * drive + random.normal(0, 0.7, units).astype(np.float32)
    nodes = _standardised(ACTIVATIONS[random.integers(len(ACTIVATIONS))](drive))
    return nodes + log_uniform(random, 0.005, 0.5) * random.standard_normal(nodes.shape, np.float32)


def _labels(random: Generator, scores: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A class for each row: that with the highest score, or the interval of the first score."""
    if random.random() < 0.5:
        return (scores + bias / 2).argmax(1)
    cuts = np.quantile(scores[:, 0], softmax(bias).cumsum()[:-1].clip(0, 1))
    return cuts.searchsorted(scores[:, 0])


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / (x.std(0) + 1e-6)
