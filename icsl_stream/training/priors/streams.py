"""The drifting prior: synthetic streams with the flaws of real ones, such as noise and delays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from icsl_stream.features.reader import Features
from icsl_stream.training.priors.clusters import clustered_stream
from icsl_stream.training.priors.operations import operations_stream
from icsl_stream.training.priors.processes import autoregressive, log_uniform
from icsl_stream.training.priors.rules import ruled_stream

OPERATIONS_SHARE = 0.12  # of the streams, which have keys, a calendar, a rare class and late labels


@dataclass(frozen=True)
class SyntheticStream:
    """A generated stream, with the time at which each label arrives."""

    x: np.ndarray  # [rows, columns], with NaN for missing values
    is_text: np.ndarray  # [columns]
    y: np.ndarray  # [rows]
    label_after: np.ndarray  # [rows]: the row after which each label comes; past the end if never

    def features(self) -> Iterator[Features]:
        kinds = [(f"f{at}", is_text) for at, is_text in enumerate(self.is_text.tolist())]
        for row in self.x.tolist():
            yield {
                name: f"c{value}" if is_text else value
                for (name, is_text), value in zip(kinds, row, strict=True)
                if value == value
            }


def draw_stream(random: Generator, longest: int = 9000) -> SyntheticStream:
    """Draws a stream of a random length, width and number of classes.

    >>> stream = draw_stream(np.random.default_rng(0), longest=500)
    >>> len(stream.y) == len(stream.x) <= 500
    True
    """
    if random.random() < OPERATIONS_SHARE:
        delay = round(log_uniform(random, longest / 100, longest / 3))
        return SyntheticStream(*operations_stream(random, longest), np.arange(longest) + delay)
    rows = round(log_uniform(random, longest / 8, longest))
    width = round(log_uniform(random, 2, 40))
    classes = (
        2 if random.random() < 0.45 else round(log_uniform(random, 3, random.choice([12, 45])))
    )
    bias = random.choice([0, 0.3, 1]) * random.normal(size=classes)
    if classes == 2 and random.random() < 0.25:
        rows = longest
        bias = np.array([0, -random.uniform(1, 4)])  # one rare class
    return drifting_stream(random, rows, width, bias)


def drifting_stream(random: Generator, rows: int, width: int, bias: np.ndarray) -> SyntheticStream:
    """Draws a stream of this size, from rules or clusters. Its flaws may add columns."""
    family = (
        ruled_stream if random.random() < (0.65 if len(bias) <= 12 else 0.2) else clustered_stream
    )
    x, y = family(random, rows, width, bias)
    return with_flaws(random, x, np.zeros(width, bool), y)


def with_flaws(
    random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray
) -> SyntheticStream:
    """Makes clean data realistic: odd columns, missing values, wrong labels and late ones."""
    rows = len(y)
    for add_flaw in (
        _with_noise_columns,
        _with_categories,
        _with_entities,
        _with_skew,
        _with_missing_values,
    ):
        if random.random() < 0.25:
            x, is_text = add_flaw(random, x, is_text, y)
    if random.random() < 0.2:
        wrong = random.random(rows) < log_uniform(random, 0.002, 0.2)
        y = np.where(wrong, random.permutation(y), y)
    return SyntheticStream(x, is_text, y, _arrivals(random, rows))


def _arrivals(random: Generator, rows: int) -> np.ndarray:
    """The row after which each label comes: at a fixed or random delay, or in batches."""
    row = np.arange(rows)
    delay = (
        0
        if random.random() < 0.5
        else log_uniform(random, random.choice([1, 30]), min(600, rows / 4))
    )
    after = [
        row + delay,
        row + random.exponential(delay, rows),
        np.ceil((row + 1) / (1 + delay)) * (1 + delay) - 1,  # in batches
    ][random.choice(3, p=[0.7, 0.2, 0.1])]
    if random.random() < 0.1:
        after[random.random(rows) < random.uniform(0, 0.8)] = rows
    return np.maximum(after.astype(int), row)


Table = tuple[np.ndarray, np.ndarray]  # features, and which are text


def _with_noise_columns(
    random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray
) -> Table:
    width = round(log_uniform(random, 1, 40))
    noise = autoregressive(
        random, len(x), width, random.choice([0.1, log_uniform(random, 1, 5000)])
    )
    return np.hstack([x, noise]), np.append(is_text, np.zeros(width, bool))


def _with_categories(random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray) -> Table:
    coarse = random.random(len(is_text)) < random.random()
    steps = random.lognormal(-0.5, 1, len(is_text)) * (x.std(0) + 1e-9)
    as_text = coarse & (random.random() < 0.6) & (coarse.cumsum() <= 6)
    return np.where(coarse, np.round(x / steps) + 0.0, x), is_text | as_text


def _with_entities(random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray) -> Table:
    """Adds a column such as a merchant's id: many values, each favouring some classes."""
    count = round(log_uniform(random, 5, 3000))
    affinity = log_uniform(random, 0.1, 4) * random.normal(size=(y.max() + 1, count))
    odds = np.exp(affinity + random.uniform(0, 1.5) * random.normal(size=count))
    entity = np.empty(len(y))
    for label, of_class in enumerate(odds):
        entity[y == label] = random.choice(count, (y == label).sum(), p=of_class / of_class.sum())
    return np.column_stack([x, entity]), np.append(is_text, True)


def _with_skew(random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray) -> Table:
    z = ((x - x.mean(0)) / (x.std(0) + 1e-9)).clip(-8, 8)
    skewed = np.exp(z * random.uniform(0.3, 2.5, len(is_text)))
    if random.random() < 0.5:
        skewed = np.maximum(skewed - 1, 0)
    return np.where(is_text, x, skewed), is_text


def _with_missing_values(
    random: Generator, x: np.ndarray, is_text: np.ndarray, y: np.ndarray
) -> Table:
    shares = random.beta(0.3, 3, len(is_text))
    return np.where(random.random(x.shape) < shares, np.nan, x), is_text
