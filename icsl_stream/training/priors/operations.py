"""A prior of streams like those of fraud and maintenance: keys, a calendar, and a rare class."""

import numpy as np
from numpy.random import Generator

from icsl_stream.training.priors.processes import autoregressive, log_uniform


def operations_stream(random: Generator, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws features, which of them are text, and labels of two classes.

    The odds of the rare class depend on some numbers, on the keys, and perhaps on the calendar.
    """
    days = np.cumsum(random.exponential(1 / log_uniform(random, 20, 5000), rows))
    days += random.uniform(0, 7)
    calendar = np.column_stack([np.floor(24 * days) % 24, np.floor(days) % 7])
    odds = autoregressive(random, rows, 1, log_uniform(random, 100, 5000))[:, 0] * random.random()
    for column in calendar.T.astype(int):
        odds += random.choice([0, 0, 0.5]) * random.normal(size=24)[column]

    numbers = random.normal(size=(rows, round(log_uniform(random, 1, 12))))
    weights = random.normal(size=numbers.shape[1]) * (random.random(numbers.shape[1]) < 0.6)
    odds += numbers @ weights * log_uniform(random, 0.2, 2) / max(1, np.abs(weights).max())
    odds += random.choice([0, 6]) * (numbers[:, 0] > random.uniform(2, 3))  # a plain rule

    keys = []
    for _ in range(random.integers(1, 5)):
        count = round(log_uniform(random, 5, 5000))
        popularity = random.lognormal(0, random.uniform(0, 2), count)
        key = random.choice(count, rows, p=popularity / popularity.sum())
        odds += random.choice([0, 0.5, 1.5]) * random.normal(size=count)[key]
        # Some values turn bad for a while, as a compromised terminal does.
        length = log_uniform(random, rows / 20, rows)
        since = np.arange(rows) - random.uniform(-length, 30 * rows, count)[key]
        odds += random.choice([0, 6]) * ((since > 0) & (since < length))
        keys.append(key)

    noisy = odds + random.logistic(size=rows)
    y = (noisy > np.quantile(noisy, 1 - log_uniform(random, 0.003, 0.2))).astype(int)
    x = np.column_stack([*keys, calendar, np.exp(numbers) if random.random() < 0.5 else numbers])
    is_text = (np.arange(x.shape[1]) < len(keys)) & (random.random() < 0.6)
    return x, is_text, y
