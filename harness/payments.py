"""A generated stream of card payments, whose fraud only the history of its terminals can find."""

import numpy as np

from icsl_stream.evaluation.samples import Sample

START_S = 1_700_000_000
DAY_S = 86_400
CHUNK_ROWS = 50_000  # drawn at once


def moving_fraud(days, per_day, terminals=200, compromised=6, compromise_days=20, seed=0):
    """Payments with their times. A few terminals are compromised at a time, and never one again.

    Most payments at such a terminal are fraud. A fraud's `label_time_s` is that of its chargeback,
    about three days later. A genuine payment has none.
    """
    random = np.random.default_rng(seed)
    # Terminals open and close, so that a long stream never runs out of them.
    names = random.permutation(terminals + days * compromised // compromise_days + 1)
    for first in range(0, days * per_day, CHUNK_ROWS):
        day = np.arange(first, min(first + CHUNK_ROWS, days * per_day)) / per_day
        place = random.integers(terminals, size=len(day))
        is_fraud = random.random(len(day)) < np.where(place < compromised, 0.9, 0.001)
        times_s = (START_S + day * DAY_S).round()
        columns = (
            random.integers(20 * terminals, size=len(day)),
            names[place + (day * compromised / compromise_days).astype(int)],
            random.lognormal(3.5, 0.8, len(day)).round(2),
            np.where(is_fraud, "fraud", "genuine"),
            times_s,
            np.where(is_fraud, times_s + random.gamma(3, DAY_S, len(day)).round(), np.inf),
        )
        for card, terminal, amount, label, *times in zip(
            *map(np.ndarray.tolist, columns), strict=True
        ):
            features = {
                "card": f"card-{card}",
                "terminal": f"terminal-{terminal}",
                "amount": amount,
            }
            yield Sample(features, label, None, *times)
