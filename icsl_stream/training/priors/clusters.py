"""Synthetic streams whose features depend on the label: each class is a set of moving clusters."""

import numpy as np
from numpy.random import Generator

from icsl_stream.training.priors.processes import (
    autoregressive,
    concepts,
    draw_classes,
    log_uniform,
    runs,
)


def clustered_stream(
    random: Generator, rows: int, width: int, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draws features [rows, width] and labels [rows]. Rows of one class may come in runs."""
    classes = len(bias)
    modes = round(log_uniform(random, 1, 12))
    length = log_uniform(random, 2, rows / 8) if random.random() < 0.55 else 0
    run = runs(random, rows, length) if length else np.arange(rows)
    count = run.max() + 1
    odds = np.tile(2 * bias, (count, 1))
    if random.random() < 0.4:  # classes come into season and go
        odds += random.uniform(0.5, 3) * autoregressive(random, count, classes, 1 + count / 10)
    y = draw_classes(random, odds, 1)[run]
    mode = random.integers(modes, size=count)[run]
    if random.random() < 0.4:  # runs are mixed with other traffic
        strays = random.random(rows) < log_uniform(random, 0.002, 0.5)
        y[strays] = draw_classes(random, odds[run[strays]], 1)
        mode[strays] = random.integers(modes, size=strays.sum())

    axes = max(2, round(log_uniform(random, 2, min(width, 16) + 0.4)))
    weights = concepts(random, rows)
    centres = random.normal(size=(weights.shape[1] + 1, classes, modes, axes))
    centres += random.uniform(0, 2) * random.normal(size=(len(centres), classes, 1, axes))
    centres /= centres.std()
    drifting = np.einsum("rc,cra->ra", weights, centres[1:, y, mode])
    latent = centres[0, y, mode] + log_uniform(random, 0.1, 3) * drifting
    latent /= latent.std() + 1e-9

    spread = log_uniform(random, 0.08, 1.2) * np.sqrt(axes / 3) / classes ** (0.5 / axes)
    scatter = random.normal(size=(rows, axes))
    if random.random() < 0.5:  # each run has an offset of its own
        scatter = log_uniform(random, 0.1, 1) * scatter + random.normal(size=(count, axes))[run]
    if random.random() < 0.5:
        scatter *= random.lognormal(0, 0.7, (classes, 1))[y]
    if random.random() < 0.3:
        scatter *= random.lognormal(0, 0.6, (rows, 1))
    latent += spread * scatter
    if random.random() < 0.5:  # conditions that move all classes alike
        latent += log_uniform(random, 0.2, 2) * autoregressive(
            random, rows, axes, log_uniform(random, 20, 3000)
        )
    x = latent @ random.normal(size=(axes, width)) / np.sqrt(axes)
    if random.random() < 0.5:
        x = np.tanh(x + random.normal(size=width))
    return x + log_uniform(random, 0.005, 0.3) * random.normal(size=x.shape), y
