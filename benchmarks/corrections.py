"""Measures how well the model recovers when a day of inverted labels is later corrected."""

from itertools import islice

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.tables import print_table
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import Settings

DAY = 9600  # payments
BAD_DAYS = (20, 27, 34)
DELAYS = {"At once": 0, "1 day": DAY, "7 days": 7 * DAY}


def probabilities_after(samples, delay, bad_day, *, is_inverted):
    """The probabilities of fraud on the day after the corrections, and the truths."""
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "cards", Settings(), BuiltinModel())
    wrong = range(bad_day * DAY, (bad_day + 1) * DAY)
    corrected_at = wrong.stop + delay
    events = []
    for row, sample in enumerate(samples[: corrected_at + DAY]):
        for earlier in wrong if row == corrected_at else ():
            pipeline.correct(earlier, events[earlier], samples[earlier].label)
        events.append(pipeline.predict(row, sample.features, round(1000 * sample.time_s)))
        if (due := row - delay) >= 0:
            label = int(samples[due].label) ^ (is_inverted and due in wrong)
            pipeline.learn(due, events[due], str(label))
    probabilities = [each.probabilities["1"] for each in pipeline.take_predictions()[-DAY:]]
    return np.array(probabilities), np.array([s.label == "1" for s in samples[corrected_at:][:DAY]])


def run(folder):
    file = SampleFile(folder / "operations/handbook.csv.gz", time_column="ts")
    samples = list(islice(file, (max(BAD_DAYS) + 2) * DAY + max(DELAYS.values())))

    def row(name, delay):
        ratios = []
        for day in BAD_DAYS:
            clean, truth = probabilities_after(samples, delay, day, is_inverted=False)
            corrected, _ = probabilities_after(samples, delay, day, is_inverted=True)
            pr_aucs = [average_precision_score(truth, each) for each in (corrected, clean)]
            rate = truth.mean()
            ratios.append([corrected.mean() / rate, clean.mean() / rate, pr_aucs[0] / pr_aucs[1]])
        spans = (f"{np.mean(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in np.transpose(ratios))
        return [name, *spans]

    header = [
        "Labels come",
        "Mean probability over the true rate",
        "The same without the bad day",
        "PR-AUC over that without the bad day",
    ]
    print_table("The day after the corrections", header, map(row, DELAYS, DELAYS.values()))
