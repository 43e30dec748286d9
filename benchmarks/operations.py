"""Streams with ids that repeat, a rare class and late labels, beside retrained LightGBM."""

import time
from datetime import timedelta
from functools import cache
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, log_loss

from benchmarks.incumbent import RECIPES, retrained
from benchmarks.tables import print_table
from harness.payments import DAY_S, moving_fraud
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.warm_up import warm_up
from icsl_stream.settings import Settings

ABLATIONS = {
    'history = "off"': {"history": "off"},
    "long_memory_mb = 0": {"long_memory_mb": 0},
}


class Score(NamedTuple):
    pr_auc: float
    log_loss: float
    rate_ratio: float  # the mean probability over the true rate
    microseconds: float  # of CPU an event, with the reading of the file

    @classmethod
    def of(cls, probabilities, truth, microseconds=0.0):
        return cls(
            average_precision_score(truth, probabilities),
            log_loss(truth, np.clip(probabilities, 1e-7, 1 - 1e-7)),
            np.mean(probabilities) / np.mean(truth),
            microseconds,
        )


def predicted(samples, delay, positive, **settings):
    """Our probability of the class for each row, and whether it was of that class."""
    probabilities = []
    truth = []

    def note(predictions, labels, _):
        probabilities.extend(each.probabilities.get(positive, 0) for each in predictions)
        truth.extend(label == positive for label in labels)

    backtest(samples, Settings(**settings), "default", delay, on_predictions=note)
    return probabilities, truth


def timed(run, *arguments, **more):
    started = time.process_time()
    return *run(*arguments, **more), time.process_time() - started


def ours(folder, name, **settings):
    path = folder / f"operations/{name}.csv.gz"
    if name == "bank":
        return predicted(SampleFile(path), RECIPES[name].delay, "1", **settings)
    delay = timedelta(seconds=RECIPES[name].delay)
    return predicted(SampleFile(path, time_column="ts"), delay, "1", **settings)


@cache
def compare(folder, name):
    """The scores of ours, and of LightGBM on the raw columns and with features."""
    probabilities, truth, seconds = timed(ours, folder, name)
    scores = []
    for has_features in False, True:
        path = folder / f"operations/{name}.csv.gz"
        theirs, y, their_seconds = timed(retrained, path, RECIPES[name], has_features=has_features)
        scores.append(Score.of(theirs, y, 1e6 * their_seconds / len(truth)))
    own = Score.of(probabilities[-len(y) :], y, 1e6 * seconds / len(truth))
    return own, *scores, len(y)


def run(folder):
    """Returns, for each stream, the CPU time of LightGBM with features over ours."""
    warm_up()
    results = {name: compare(folder, name) for name in RECIPES}
    rows = []
    ratios = []
    for name, (own, raw, made, _) in results.items():
        best = max(raw, made)
        ratios.append(
            [
                own.pr_auc / best.pr_auc,
                own.log_loss / best.log_loss,
                own.rate_ratio,
                own.microseconds / made.microseconds,
            ]
        )
        pr_aucs = (f"{each.pr_auc:.3f}" for each in (own, raw, made))
        times = (f"{each.microseconds:.0f}" for each in (own, made))
        rows.append([name, *pr_aucs, *map("{:.2f}".format, ratios[-1]), *times])
    means = [f"{geometric_mean(each):.3f}" for each in zip(*ratios, strict=True)]
    header = ["Stream", "PR-AUC, ours", "LightGBM, raw", "LightGBM, features", "PR-AUC ratio"]
    header += ["Log loss ratio", "Mean probability over the true rate", "CPU ratio"]
    header += ["µs an event, ours", "LightGBM, features"]
    print_table("The operations set", header, [*rows, ["mean", "", "", "", *means, "", ""]])
    return [1 / cpu_ratio for *_, cpu_ratio in ratios]


def run_ablations(folder):
    results = {name: compare(folder, name) for name in RECIPES}

    def ablated(title, settings):
        found = []
        for name, (_, raw, made, scored) in results.items():
            answers = (each[-scored:] for each in ours(folder, name, **settings))
            found.append(Score.of(*answers).pr_auc / max(raw, made).pr_auc)
        return [f"`{title}`", *map("{:.2f}".format, [*found, geometric_mean(found)])]

    rows = map(ablated, ABLATIONS, ABLATIONS.values())
    print_table("PR-AUC ratios", ["Setting", *results, "mean"], rows)


def run_early_labels():
    """Chargebacks that come after about three days, under a default label that takes thirty."""
    samples = list(moving_fraud(150, 1500, terminals=1000, compromised=10))
    held = [s._replace(label_time_s=max(s.label_time_s, s.time_s + 29.99 * DAY_S)) for s in samples]
    settings = {"default_label": "genuine", "default_after": "30d"}

    def row(title, own):
        answers = predicted(own, timedelta(0), "fraud", **settings)
        score = Score.of(*(each[len(samples) // 2 :] for each in answers))
        return [title, f"{score.pr_auc:.3f}", f"{score.rate_ratio:.2f}"]

    header = ["Chargebacks are", "PR-AUC", "Mean probability over the true rate"]
    print_table("Early labels", header, map(row, ["Used at once", "Held"], [samples, held]))
