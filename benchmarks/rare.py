"""Measures PR-AUC and calibration on 500,000 generated events, 0.2% of them positive."""

import numpy as np

from benchmarks import learners
from benchmarks.tables import print_table
from icsl_stream.evaluation.samples import Sample

ROWS = 500_000
FEATURES = 10
RATE = 0.002
PATTERN_ROWS = 100_000


def rare_positives():
    """Positives lie three deviations from the rest, in two directions that change at times."""
    random = np.random.default_rng(7)
    x = random.normal(size=(ROWS, FEATURES))
    positive = random.random(ROWS) < RATE
    shifts = random.normal(size=(ROWS // PATTERN_ROWS, 2, FEATURES))
    shifts *= 3 / np.linalg.norm(shifts, axis=2, keepdims=True)
    x += positive[:, None] * shifts[np.arange(ROWS) // PATTERN_ROWS, random.integers(2, size=ROWS)]
    names = [f"f{at}" for at in range(FEATURES)]
    return [
        Sample(dict(zip(names, row, strict=True)), "fraud" if y else "genuine")
        for row, y in zip(x.tolist(), positive, strict=True)
    ]


def run():
    samples = rare_positives()

    def row(name, learner):
        result = learner(samples, 0)
        rates = result.positive.true_rate, result.positive.predicted_rate
        return [name, *(f"{rate:.3%}" for rate in rates), f"{result.pr_auc:.3f}"]

    all_three = {
        "Ours": learners.ours,
        "River ARF": learners.river_arf,
        "MOA ARF": learners.moa_arf,
    }
    header = ["Learner", "True rate", "Mean predicted rate", "PR-AUC"]
    print_table("A rare class", header, map(row, all_three, all_three.values()))
