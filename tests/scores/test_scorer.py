from collections import Counter

import numpy as np
import pytest
from river.metrics import CohenKappa
from sklearn import metrics

from icsl_stream.scores.scorer import Scorer
from icsl_stream.scores.tally import MAX_POINTS


def answers(shares, rows=3000):
    """Truths, and overconfident predictions."""
    random, names = np.random.default_rng(0), np.array(list("abcde"[: len(shares)]))
    truth = random.choice(len(shares), rows, p=shares)
    logits = 2 * (np.eye(len(shares))[truth] + random.normal(size=(rows, len(shares))))
    odds = np.exp(logits) * shares
    matrix = odds / odds.sum(1, keepdims=True)
    probabilities = [dict(zip(names.tolist(), row, strict=True)) for row in matrix.tolist()]
    return names[truth].tolist(), names[matrix.argmax(1)].tolist(), probabilities


def scored(columns, batch=700, positive=None):
    scorer = Scorer(positive)
    for start in range(0, len(columns[0]), batch):
        scorer.add(*(column[start : start + batch] for column in columns))
    return scorer


@pytest.mark.parametrize("batch", [1, 700])
@pytest.mark.parametrize("shares", [(0.97, 0.03), (0.3, 0.7), (0.5, 0.3, 0.15, 0.04, 0.01)])
def test_scores_agree_with_scikit_learn(shares, batch):
    columns = answers(shares)
    scores = scored(columns, batch).scores()
    truth, predicted, probabilities = (column[100:] for column in columns)
    matrix = np.array([list(row.values()) for row in probabilities])
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, matrix))
    gaps, bins = matrix.max(1) - np.equal(truth, predicted), (matrix.max(1) * 15).astype(int)
    ece = sum(abs(gaps[bins == each].sum()) for each in range(15)) / len(truth)
    assert scores.ece == pytest.approx(ece)
    assert (scores.pr_auc is None) == (len(shares) > 2)


@pytest.mark.parametrize(
    ("shares", "asked", "positive"),
    [
        ((0.998, 0.002), None, "b"),
        ((0.3, 0.7), None, "a"),
        ((0.3, 0.7), "b", "b"),
        ((0.5, 0.49, 0.01), "c", "c"),
    ],
)
def test_pr_auc_is_for_the_rarer_class_or_the_one_asked_for(shares, asked, positive):
    columns = answers(shares, rows=20_000)
    scores = scored(columns, positive=asked).scores()
    is_positive = np.equal(columns[0][100:], positive)
    rates = [row[positive] for row in columns[2][100:]]
    assert scores.positive.label == positive
    assert scores.positive.true_rate == pytest.approx(is_positive.mean())
    assert scores.positive.predicted_rate == pytest.approx(np.mean(rates))
    expected = metrics.average_precision_score(is_positive, rates)
    assert scores.pr_auc == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("asked", [None, "b"])
def test_rows_from_before_the_positive_class_count_as_negatives(asked):
    columns = ["a"] * 199 + ["b"], ["a"] * 200, [{"a": 1.0}] * 200
    assert scored(columns, batch=10, positive=asked).scores().pr_auc == pytest.approx(0.01)


def test_a_null_is_wrong_and_a_row_without_a_truth_is_not_scored():
    truth, predicted = ["a", "b", "a", None] * 50, ["a", "b", None, "a"] * 50
    scores = scored((truth, predicted, [{"a": 1.0}, {"b": 1.0}, {}, {"a": 1.0}] * 50)).scores()
    kappa = CohenKappa()
    for pair in [("a", "a"), ("b", "b"), ("a", "null")]:
        kappa.update(*pair)
    assert (scores.accuracy, scores.kappa) == pytest.approx((2 / 3, kappa.get()))
    assert scores.macro_f1 == pytest.approx((2 / 3 + 1) / 2)
    assert scores.log_loss == pytest.approx(-np.log(1e-7) / 3)


def test_scores_that_are_undefined_are_none():
    assert set(vars(scored(answers((0.5, 0.5), rows=100)).scores()).values()) == {None}
    scores = scored((["a"] * 200, ["a"] * 200, [{"a": 1.0}] * 200)).scores()
    assert (scores.accuracy, scores.kappa, scores.pr_auc) == (1, None, None)


@pytest.mark.parametrize("delay", [0, 150])
def test_the_baselines_are_what_a_plain_loop_gives(delay):
    truth, predicted, probabilities = answers((0.6, 0.4), rows=1000)
    scorer, seen = (
        scored((truth, predicted, probabilities)),
        np.arange(-delay, 1001 - delay).clip(0),
    )
    for start in range(0, 1000, 125):
        arrived = truth[seen[start] : seen[start + 125]]
        scorer.add_baselines(truth[start : start + 125], seen[start : start + 125], arrived)

    last = [truth[n - 1] if n else None for n in seen[:-1]]
    shares = [{label: k / n for label, k in Counter(truth[:n]).items()} for n in seen[:-1]]
    majority = [max(row, key=row.get, default=None) for row in shares]
    plain = {
        "last_label": scored((truth, last, [{label: 1.0} if label else {} for label in last])),
        "majority": scored((truth, majority, shares)),
    }
    for name, scores in scorer.baseline_scores().items():
        for score in ("accuracy", "kappa", "macro_f1", "log_loss", "ece", "pr_auc"):
            assert getattr(scores, score) == pytest.approx(getattr(plain[name].scores(), score))
    errors, last_errors = (1 - each.tally.accuracy for each in (scorer, plain["last_label"]))
    assert scorer.scores().temporal_kappa == pytest.approx(1 - errors / last_errors)


def test_the_curve_keeps_few_points_of_a_long_stream():
    rows = 64_000
    predicted = ["a"] * (rows // 2) + ["b"] * (rows // 2)
    points = scored((["a"] * rows, predicted, [{}] * rows), batch=9000).tally.curve.points()
    assert MAX_POINTS // 2 <= len(points) <= MAX_POINTS
    assert all(accuracy == (row < rows // 2) for row, accuracy in points)
