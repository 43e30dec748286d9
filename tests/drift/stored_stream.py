"""The stream whose first `STORED` events and labels are in formats/monitors-version-1.msgpack."""

import numpy as np

STORED, ROWS = 3050, 9000
FEATURES = ["amount", "score", "speed", "calm"]
CLASSES = ["fine", "fraud"]


def stream():
    """The features, the labels, and which predictions are wrong."""
    random = np.random.default_rng(0)
    x = random.lognormal(3, 0.5, (ROWS, len(FEATURES)))
    x[2000:4000, 0] *= 100
    x[2400:8000, 1] = np.nan
    x[STORED:3500, 3] = 7
    rows = np.arange(ROWS)
    fraud = (random.random(ROWS) < 0.1) & (rows > 0)
    is_missed = (rows >= 2200) & (rows < 7500)
    wrong = random.random(ROWS) < np.where(fraud, np.where(is_missed, 1, 0.1), 0.1)
    return x, fraud, wrong
