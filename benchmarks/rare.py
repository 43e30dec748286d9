"""A generated stream of 500,000 events, 0.2% of them positive."""

import numpy as np

from benchmarks import learners
from benchmarks.tables import print_table
from icsl_stream.evaluation.samples import Sample

ROWS, FEATURES, RATE = 500_000, 10, 0.002
PATTERN_ROWS = 100_000


def rare_positives():
    """Positives lie three deviations off, in one of two directions that change now and then."""
    random = np.random.default_rng(7)
    x, positive = random.normal(size=(ROWS, FEATURES)), random.random(ROWS) < RATE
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
