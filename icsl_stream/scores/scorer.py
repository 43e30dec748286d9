"""Scores any classifier's predictions along a stream."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from icsl_stream.messages.labels import class_key
from icsl_stream.scores.baselines import Baselines
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.scores.metrics import Positive, Scores, scores_of
from icsl_stream.scores.tally import Codes, Tally

Labels = Sequence[str | None]


class _Numbering(dict[str | None, int]):
    def __missing__(self, label: str) -> int:
        return self.setdefault(label, len(self))


class Scorer:
    """Takes every row of a stream in order, in batches of any size, and scores its predictions.

    With `score_from`, it scores every row from that one on, counting from 0. Otherwise it leaves
    out the rows that are marked as `warming_up`, or if none are marked, the first 100.

    >>> scorer = Scorer()
    >>> scorer.add(list("aaab" * 50), ["a"] * 200, [{"a": 0.75, "b": 0.25}] * 200)
    >>> scores = scorer.scores()
    >>> scores.accuracy, scores.kappa, scores.ece, scores.pr_auc, scores.positive.label
    (0.75, 0.0, 0.0, 0.25, 'b')
    """

    def __init__(self, positive: str | None = None, score_from: int | None = None) -> None:
        self.tally, self.baselines = Tally(), Baselines()
        self.score_from = score_from
        self._positive = positive
        self._codes = _Numbering({None: 0})

    @property
    def classes(self) -> list[str]:
        """In the order of their codes."""
        return [label for label in self._codes if label is not None]

    def add(
        self,
        truths: Labels,
        predicted: Labels,
        probabilities: Sequence[dict[str, float]],
        warming_up: Sequence[bool] | None = None,
    ) -> None:
        """A truth of None is not scored. A prediction of None is wrong."""
        truth = self._scored(truths, self.tally.rows, warming_up)
        answers = self._encode(predicted)
        self._encode([*probabilities[-1]] if probabilities else [])
        labels = np.array([*self._codes, None, None], object)  # the first two may be yet to come

        def probability_of(codes: Codes) -> NDArray[np.float64]:
            found = map(dict.get, probabilities, labels[codes].tolist(), repeat(0.0))
            return np.fromiter(found, float, len(codes))

        self.tally.add(truth, answers, probability_of, self._ranked())

    def add_baselines(
        self,
        truths: Labels,
        labels_seen: Sequence[int],
        arrived: Labels,
        warming_up: Sequence[bool] | None = None,
    ) -> None:
        """For each row, the count of labels before it; and the labels since the last call."""
        truth = self._scored(truths, self.baselines.majority.rows, warming_up)
        new = self._encode(arrived)
        self.baselines.add(truth, np.array(labels_seen, np.intp), new, self._ranked())

    def find(self, label: str) -> str | None:
        """The class that a label names, in whatever spelling, if it has come."""
        if label in self._codes:
            return label
        return next((each for each in self.classes if class_key(each) == class_key(label)), None)

    def scores(self) -> Scores:
        """Temporal kappa needs `add_baselines`."""
        return self._scores(self.tally)

    def baseline_scores(self) -> dict[str, Scores]:
        return {
            "last_label": self._scores(self.baselines.last_label),
            "majority": self._scores(self.baselines.majority),
        }

    def _encode(self, labels: Labels) -> Codes:
        return np.fromiter(map(self._codes.__getitem__, labels), np.intp, len(labels))

    def _scored(self, truths: Labels, first_row: int, warming_up: Sequence[bool] | None) -> Codes:
        """The truths' codes, with none for the rows that are left out."""
        truth = self._encode(truths)
        if self.score_from is None and warming_up is not None:
            truth[np.array(warming_up, bool)] = 0
        else:
            start = WARM_UP if self.score_from is None else self.score_from
            truth[: max(0, start - first_row)] = 0
        return truth

    def _ranked(self) -> list[int]:
        """Which of two classes is the rarer shows only at the end, so both are followed."""
        if self._positive is not None:
            return [self._codes.get(self.find(self._positive), 0)]
        return [1, 2] if len(self.classes) <= 2 else []

    def _scores(self, tally: Tally) -> Scores:
        scores = scores_of(tally, self.baselines.last_label.accuracy)
        classes, rows = self.classes, dict(enumerate(tally.confusion.sum(1).tolist()))
        ranked = {
            classes[code - 1]: (rows.get(code, 0), ranking)
            for code, ranking in zip(self._ranked(), tally.rankings, strict=False)
            if 0 < code <= len(classes)
        }
        if not tally.scored or len(ranked) < (2 if self._positive is None else 1):
            return scores
        label = min(sorted(ranked, reverse=True), key=lambda label: ranked[label][0])
        count, ranking = ranked[label]
        positive = Positive(label, count / tally.scored, ranking.probability_sum / tally.scored)
        return replace(scores, pr_auc=ranking.average_precision(), positive=positive)
