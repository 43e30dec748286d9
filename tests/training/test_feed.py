from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from icsl_stream.training.networks.architectures import make_trainable
from icsl_stream.training.networks.batches import BatchFeed, draw_batch
from icsl_stream.training.networks.distributed import ProcessGroup
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.recipes import RECIPES, TrainingStage

EPOCH = 8192


def randoms(seed, count):
    return [np.random.default_rng([seed, table]) for table in range(count)]


def test_the_papers_recipe_has_its_rates_and_batches():
    recipe = RECIPES["paper"]
    rates = [recipe.rate(epoch * EPOCH) for epoch in (0, 10, 20, 160, 300)]
    assert rates == pytest.approx([0, 1.5e-5, 3e-5, 1.5e-5, 0], abs=1e-9)
    sizes = [len(next(recipe.updates(epoch * EPOCH))) for epoch in (19, 20, 49, 50, 199, 200)]
    assert sizes == [1, 2, 2, 4, 4, 8]


def test_the_papers_loss_counts_rows_51_to_1152():
    job = Job("neox", "tiny", "static", "paper")
    trainable, scored = make_trainable(job), []
    trainable.network.register_forward_hook(lambda _, __, logits: scored.append(logits))
    batch = next(BatchFeed(job, ProcessGroup(torch.device("cpu"), size=8)).batches(0, workers=0))
    (slopes,) = torch.autograd.grad(trainable(batch), scored)
    assert slopes[0].any(1).tolist() == [False] * 50 + [True] * 1102


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(8, 200), st.integers(2, 100), st.integers(2, 10))
def test_any_batch_is_finite_and_within_its_stage(seed, rows, features, classes):
    batch = draw_batch(
        randoms(seed, 3), "drift", TrainingStage(1, rows, 3, features, classes), seed % 2
    )
    assert batch.x.isfinite().all()
    assert batch.classes.max() <= classes
    assert batch.widths.max() <= features
    for x, y, width, count in zip(*batch, strict=True):
        assert not x[:, width:].any()
        assert y.max() < count


def test_both_priors_can_be_learned_but_only_one_has_an_order():
    def figures(prior):
        batch, gains, repeats = (
            draw_batch(randoms(0, 60), prior, TrainingStage(1, 400, 60, 8, 4), True),
            [],
            [],
        )
        for x, y in zip(batch.x.float().numpy(), batch.y.numpy(), strict=True):
            shares = np.bincount(y) / len(y)
            score = KNeighborsClassifier().fit(x[::2], y[::2]).score(x[1::2], y[1::2])
            gains.append(score - shares.max())
            repeats.append((y[1:] == y[:-1]).mean() - shares @ shares)
        return np.mean(gains), np.mean(repeats)

    (static_gain, static_repeats), (drift_gain, drift_repeats) = map(figures, ("static", "drift"))
    assert min(static_gain, drift_gain) > 0.1
    assert abs(static_repeats) < 0.02 < 0.05 < drift_repeats


def test_an_echo_is_the_same_task_in_other_orders(monkeypatch):
    monkeypatch.setitem(
        RECIPES, "tiny", replace(RECIPES["tiny"], stages=(TrainingStage(1, 40, 8, 9, 5),))
    )
    feed = BatchFeed(Job("neox", "tiny", "drift", "tiny"), ProcessGroup(torch.device("cpu")))
    _, first, echo = islice(feed.batches(0, workers=0), 3)
    assert not torch.equal(first.x, echo.x)
    assert not torch.equal(first.y, echo.y)
    torch.testing.assert_close(first.x @ first.x.mT, echo.x @ echo.x.mT)
    assert torch.equal(*(each.y[:, None] == each.y[..., None] for each in (first, echo)))
    for x, y, width, count in zip(*echo, strict=True):
        assert not x[:, width:].any()
        assert y.max() < count
