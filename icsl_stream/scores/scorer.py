"""Scores any classifier's predictions along a stream, beside two baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from icsl_stream.features.classes import class_key
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.scores.tally import Codes, Tally


class Baselines:
    """Scores two classifiers that ignore the features, and get their labels when the model does.

    `last_label` predicts the label that came last, with probability 1. `majority` gives each class
    its share of the labels so far.
    """

    def __init__(self) -> None:
        self.last_label = Tally()
        self.majority = Tally()
        self._last = 0
        self._seen = 0
        self._totals = np.zeros(1, np.int64)

    def add(
        self, truth: Codes, labels_seen: NDArray[np.intp], arrived: Codes, ranked: list[int]
    ) -> None:
        """Score the next rows.

        `truth` and `labels_seen` are [rows]: each row's class, and how many labels had come when it
        was predicted. `arrived` holds the labels that have come since the last call.
        """
        known = labels_seen - self._seen
        history = np.concatenate([[self._last], arrived])
        last = history[known]
        self.last_label.add(truth, last, lambda codes: 1.0 * ((codes == last) & (last > 0)), ranked)

        width = 1 + max(len(self._totals) - 1, history.max(), truth.max(initial=0), *ranked)
        totals = np.zeros((len(history), width), np.int64)
        totals[0, : len(self._totals)] = self._totals
        totals[np.arange(1, len(history)), arrived] = 1
        totals.cumsum(0, out=totals)
        commonest = totals.argmax(1)[known]
        divisor = labels_seen.clip(1)
        self.majority.add(truth, commonest, lambda codes: totals[known, codes] / divisor, ranked)
        self._last = history[-1]
        self._totals = totals[-1].copy()
        self._seen += len(arrived)


@dataclass(frozen=True)
class Positive:
    """The positive class, for which PR-AUC is computed."""

    label: str
    true_rate: float  # its share of the scored rows
    predicted_rate: float  # its mean probability


@dataclass
class Scores:
    """The scores of one classifier. A score is None where it is undefined.

    `kappa` is Cohen's, which compares the accuracy with chance. `temporal_kappa` compares it with
    the last-label baseline. `ece` is the expected calibration error.
    """

    accuracy: float | None = None
    kappa: float | None = None
    temporal_kappa: float | None = None
    macro_f1: float | None = None
    log_loss: float | None = None
    ece: float | None = None
    pr_auc: float | None = None
    positive: Positive | None = None


def scores_of(tally: Tally, last_label_accuracy: float | None) -> Scores:
    """All scores except those of the positive class."""
    if (accuracy := tally.accuracy) is None:
        return Scores()
    shares = tally.confusion / tally.scored
    true = shares.sum(1)[1:]
    predicted = shares.sum(0)[1:]
    present = true + predicted > 0
    _, confidence, right = tally.calibration
    return Scores(
        accuracy=accuracy,
        kappa=_kappa(accuracy, float(true @ predicted)),
        temporal_kappa=_kappa(accuracy, last_label_accuracy),
        macro_f1=float((2 * shares.diagonal()[1:][present] / (true + predicted)[present]).mean()),
        log_loss=tally.loss / tally.scored,
        ece=float(abs(confidence - right).sum() / tally.scored),
    )


def _kappa(accuracy: float, reference: float | None) -> float | None:
    """The share of the reference classifier's errors that are avoided."""
    return None if reference is None or reference == 1 else (accuracy - reference) / (1 - reference)


Labels = Sequence[str | None]


class _Numbering(dict[str | None, int]):
    """Gives each new label the next number."""

    def __missing__(self, label: str) -> int:
        return self.setdefault(label, len(self))


class Scorer:
    """Scores a classifier's predictions. It takes all rows in order, in batches of any size.

    With `score_from`, it scores every row from that one on, counting from 0. Otherwise it leaves
    out the rows that are marked as `warming_up`, or the first 100 if none are marked.

    `positive` names the class for PR-AUC. Without it, that is the rarer class of a stream with two.

    >>> scorer = Scorer()
    >>> scorer.add(list("aaab" * 50), ["a"] * 200, [{"a": 0.75, "b": 0.25}] * 200)
    >>> scores = scorer.scores()
    >>> scores.accuracy, scores.kappa, scores.ece, scores.pr_auc, scores.positive.label
    (0.75, 0.0, 0.0, 0.25, 'b')
    """

    def __init__(self, positive: str | None = None, score_from: int | None = None) -> None:
        self.tally = Tally()
        self.baselines = Baselines()
        self.score_from = score_from
        self._positive = positive
        self._codes = _Numbering({None: 0})

    @property
    def classes(self) -> list[str]:
        """The classes so far, in the order of their codes."""
        return [label for label in self._codes if label is not None]

    def add(
        self,
        truths: Labels,
        predicted: Labels,
        probabilities: Sequence[dict[str, float]],
        warming_up: Sequence[bool] | None = None,
    ) -> None:
        """Score the next rows. A row whose truth is None is skipped. Predicting None is wrong."""
        truth = self._scored_truths(truths, self.tally.rows, warming_up)
        answers = self._encode(predicted)
        self._encode([*probabilities[-1]] if probabilities else [])
        # The last two entries stand in for the first two classes, which may not have come yet.
        labels = np.array([*self._codes, None, None], object)

        def probability_of(codes: Codes) -> NDArray[np.float64]:
            found = map(dict.get, probabilities, labels[codes].tolist(), repeat(0.0))
            return np.fromiter(found, float, len(codes))

        self.tally.add(truth, answers, probability_of, self._positive_candidates())

    def add_baselines(
        self,
        truths: Labels,
        labels_seen: Sequence[int],
        arrived: Labels,
        warming_up: Sequence[bool] | None = None,
    ) -> None:
        """Score the baselines on the next rows.

        `labels_seen` says for each row how many labels had come when it was predicted. `arrived`
        holds the labels that have come since the last call.
        """
        truth = self._scored_truths(truths, self.baselines.majority.rows, warming_up)
        new = self._encode(arrived)
        self.baselines.add(truth, np.array(labels_seen, np.intp), new, self._positive_candidates())

    def find(self, label: str) -> str | None:
        """The class that a label names, in whatever spelling, if it has come."""
        if label in self._codes:
            return label
        return next((each for each in self.classes if class_key(each) == class_key(label)), None)

    def scores(self) -> Scores:
        """The classifier's scores so far. Temporal kappa is None without `add_baselines`."""
        return self._scores(self.tally)

    def baseline_scores(self) -> dict[str, Scores]:
        return {
            "last_label": self._scores(self.baselines.last_label),
            "majority": self._scores(self.baselines.majority),
        }

    def _encode(self, labels: Labels) -> Codes:
        return np.fromiter(map(self._codes.__getitem__, labels), np.intp, len(labels))

    def _scored_truths(
        self, truths: Labels, first_row: int, warming_up: Sequence[bool] | None
    ) -> Codes:
        """The codes of the true classes, with 0 for the rows that are not to be scored."""
        truth = self._encode(truths)
        if self.score_from is None and warming_up is not None:
            truth[np.array(warming_up, bool)] = 0
        else:
            start = WARM_UP if self.score_from is None else self.score_from
            truth[: max(0, start - first_row)] = 0
        return truth

    def _positive_candidates(self) -> list[int]:
        """The codes of the classes that may turn out to be the positive one.

        Which of two classes is the rarer shows only at the end, so both are followed.
        """
        if self._positive is not None:
            return [self._codes.get(self.find(self._positive), 0)]
        return [1, 2] if len(self.classes) <= 2 else []

    def _scores(self, tally: Tally) -> Scores:
        scores = scores_of(tally, self.baselines.last_label.accuracy)
        classes = self.classes
        rows = dict(enumerate(tally.confusion.sum(1).tolist()))
        ranked = {
            classes[code - 1]: (rows.get(code, 0), histogram)
            for code, histogram in zip(self._positive_candidates(), tally.histograms, strict=False)
            if 0 < code <= len(classes)
        }
        if not tally.scored or len(ranked) < (2 if self._positive is None else 1):
            return scores
        label = min(sorted(ranked, reverse=True), key=lambda label: ranked[label][0])
        count, histogram = ranked[label]
        positive = Positive(label, count / tally.scored, histogram.probability_sum / tally.scored)
        return replace(scores, pr_auc=histogram.average_precision(), positive=positive)
