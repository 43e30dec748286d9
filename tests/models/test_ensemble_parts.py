"""The ensemble's own arithmetic, against LightGBM's and against the plain formulas."""

import lightgbm
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from icsl_stream.features.history.layout import MAX_CLASSES, ClassSlot, Layout, TrackedColumn
from icsl_stream.memory.long_memory import Sample, row_type
from icsl_stream.models.ensemble.forest import forest_of, score_by_trees
from icsl_stream.models.ensemble.stack import Blender, Member, ScoredRows, Stack, blend, scores_of
from icsl_stream.models.ensemble.trees import fit_trees


def layout_of(column_ids, classes):
    columns = tuple(TrackedColumn(at, f"x{at}", False, False, True) for at in column_ids)
    return Layout(1, columns, (), tuple(ClassSlot(20 + at, at) for at in range(classes)))


def sample_of(random, layout, count):
    """Its first two columns have gaps, and the first also tells the class."""
    rows = np.zeros(count, row_type(len(layout.columns), len(layout.codes)))
    rows["slot"] = random.integers(len(layout.classes), size=count)
    rows["x"] = random.normal(size=rows["x"].shape) + rows["slot"][:, None] - 0.5
    rows["x"][(random.random(count) < 0.4) & (rows["slot"] == 0), 0] = np.nan
    rows["x"][random.random(count) < 0.1, 1] = np.nan
    rows["history"] = np.nan
    return Sample(rows, np.zeros((count, MAX_CLASSES)))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rows", [30, 600])  # the first are too few for a split
def test_the_forest_scores_as_lightgbm_does(classes, rows):
    random, old = np.random.default_rng(classes), layout_of([1, 2, 3, 4], classes)
    fits = [fit_trees(sample_of(random, old, rows), old, seed, None) for seed in (1, 2)]
    x = random.normal(size=(300, 4))
    x[random.random(x.shape) < 0.2] = np.nan
    x[::7, 2] = 0
    x[:, 3] = np.nan  # as the new layout lacks it

    def raw(fit):
        scores = lightgbm.Booster(model_str=fit.text).predict(x.astype("f"), raw_score=True)
        return fit.base + (scores if classes > 2 else np.outer(scores, [0, 1]))

    new = layout_of([3, 1, 2], classes)
    history = np.full((len(x), len(new.codes)), np.nan, "f")
    score_by_trees(forest_of(fits, new), x.take([2, 0, 1], 1), np.ones(len(x), bool), history)
    expected = log_softmax(np.mean([raw(fit) for fit in fits], 0), 1)
    assert scores_of(history, new)[..., Member.TREES] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_stack_without_doubt_has_the_least_log_loss_and_blends_as_it_was_fitted(classes):
    random, layout = np.random.default_rng(classes), layout_of([1, 2], classes)
    sample, slots = sample_of(random, layout, 2000), np.arange(classes)
    y = sample.rows["slot"]
    hints = np.eye(classes)[y][..., None] * [0.5, 0.7, 0.3]
    scores = scores_of(sample.rows["history"], layout)
    scores[:] = log_softmax(random.normal(size=hints.shape) + hints, 1)

    def loss(values):
        return -log_softmax(scores @ values[:3] + values[3:], 1)[np.arange(len(y)), y].sum()

    rows = ScoredRows.of(sample, slots, layout)
    stack, fitted_loss = Stack.prior(Member, slots, 0.5).fitted(rows, np.full(4, 1e-3))
    assert fitted_loss == pytest.approx(minimize(loss, np.zeros(3 + classes)).fun, abs=0.1)
    assert fitted_loss == pytest.approx(loss(np.append(stack.weights, stack.bias)))

    shares = np.exp(scores[..., Member.READOUTS].astype(float)).copy(order="C")
    history = np.array(sample.rows["history"], "f", order="C")
    blend(Blender.of(stack, slots, layout), history, True, shares)
    assert shares == pytest.approx(softmax(scores @ stack.weights + stack.bias, 1), abs=1e-3)
