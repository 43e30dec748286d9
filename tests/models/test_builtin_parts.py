"""The shortcuts in the built-in model's arithmetic, against the plain formulas."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.models.builtin.calibration import Calibration
from icsl_stream.models.builtin.gaussian_process import GaussianProcess, Kernel
from icsl_stream.models.builtin.spaces import Spaces
from icsl_stream.models.builtin.trails import Trails
from icsl_stream.models.protocol import Queries

seeds = st.integers(0, 10_000)


@settings(max_examples=30)
@given(seeds, st.integers(1, 60), st.sampled_from([0.01, 1, 12]))
def test_float32_distances_are_exact(seed, width, size):
    random = np.random.default_rng(seed)
    spaces = Spaces.of([random.normal(size=(width, width)), np.eye(width)])
    points = spaces(size * random.normal(size=(40, width)), np.zeros(40))
    for part in spaces.parts:
        grid = points.keys[:, part][:, :-2].astype(np.int64)
        exact = ((grid[:, None] - grid) ** 2).sum(2)
        assert (points.probes[:, part] @ points.keys[:, part].T == exact).all()


@settings(max_examples=20)
@given(seeds, st.lists(st.integers(1, 25), min_size=1, max_size=4))
def test_a_growing_process_equals_one_fitted_to_the_visible_rows(seed, steps):
    random, base, fresh = np.random.default_rng(seed), 30, sum(steps)
    spaces = Spaces.of([np.eye(3)])
    points = spaces(
        random.normal(size=(base + fresh + 5, 3)), np.arange(-base, fresh + 5, dtype="f")
    )
    targets = np.eye(3, dtype=np.float32)[random.integers(3, size=base + fresh)]
    kernel = Kernel(spaces.parts[0], 0.7, 0.03, 50)
    process = GaussianProcess(kernel, points[:base], targets[:base])
    for start, stop in pairwise(base + np.cumsum([0, *steps])):
        process.extend(points[start:stop], targets[start:stop])

    visible, asked = np.sort(random.integers(fresh + 1, size=5)), points[-5:]
    means, _ = process.predict(asked, Queries(np.empty((5, 0)), visible, np.full(5, -1)))
    likeness, prior = (
        kernel(points, points.keys, points.labels_before).astype(float),
        targets[:base].mean(0),
    )
    for query, seen in enumerate(base + visible):
        weights = np.linalg.solve(
            likeness[:seen, :seen] + 0.03 * np.eye(seen), targets[:seen] - prior
        )
        assert means[query] == pytest.approx(prior + likeness[query - 5, :seen] @ weights, abs=1e-4)


@given(st.lists(st.lists(st.floats(-1, 1, width=32), max_size=150), max_size=3))
def test_trails_are_moving_averages(chunks):
    trails, expected = Trails((0.05, 0.99), np.ones((2, 1), np.float32)), [np.ones(2)]
    for chunk in chunks:
        trails.extend(np.array(chunk, np.float32)[:, None])
        for value in chunk:
            expected.append(value + np.array([0.05, 0.99]) * (expected[-1] - value))
    assert trails.after[..., 0] == pytest.approx(np.array(expected), abs=1e-4)


def test_calibration_undoes_overconfidence_and_a_bias():
    random, calibration = np.random.default_rng(0), Calibration()
    for _ in range(150):
        true = random.dirichlet([1, 1, 1], 200)
        claimed = true**1.5 * [2, 1, 1]
        claimed /= claimed.sum(1, keepdims=True)
        calibration.review(claimed, random.multinomial(1, true))
    assert np.abs(claimed - true).mean() > 0.08
    assert np.abs(calibration(claimed) - true).mean() < 0.015
