"""The shortcuts in the built-in model's arithmetic, against the plain formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.models.builtin import gaussian_process as gp
from icsl_stream.models.builtin import vector_math, votes
from icsl_stream.models.builtin.averages import add_to_averages
from icsl_stream.models.builtin.calibration import Calibration
from icsl_stream.models.builtin.spaces import FARTHEST, RADIUS, Spaces

seeds = st.integers(0, 10_000)


def points_of(random, count):
    return Spaces.of([np.eye(3) / 2])(random.normal(size=(count, 3)).astype("f"))


@settings(max_examples=30)
@given(seeds, st.integers(1, 60), st.sampled_from([0.01, 1, 12]))
def test_points_lie_on_the_grid_and_within_reach(seed, width, size):
    random = np.random.default_rng(seed)
    spaces = Spaces.of([random.normal(size=(width, width)), np.eye(width)])
    z = size * random.normal(size=(40, width)).astype("f")
    points = spaces(z)
    assert (points == points.astype(np.int16)).all()
    for part in spaces.parts:
        exact = z @ spaces.matrix[:, part]
        exact *= np.minimum(1, FARTHEST / np.linalg.norm(exact, axis=1, keepdims=True))
        assert points[:, part] == pytest.approx(exact, abs=2)


@settings(max_examples=30)
@given(seeds, st.integers(0, 9), st.integers(0, 3))
def test_products_and_distances_of_any_length(seed, rows, start):
    random = np.random.default_rng(seed)
    vector, matrix, out = random.normal(size=rows), random.normal(size=(rows, 8)), np.ones(5)
    vector_math.add_product(vector, matrix, start, out)
    assert out == pytest.approx(1 + vector @ matrix[:, start : start + 5])
    vector_math.squared_distances(vector, matrix, out)
    assert out == pytest.approx(((matrix[:, :5].T - vector) ** 2).sum(1))


@given(st.floats(0, 30, width=32), st.floats(-1e60, 1e60))
def test_the_quick_functions_agree_with_numpy(x, y):
    assert vector_math.decay(np.float32(x)) == pytest.approx(np.exp(-x), rel=1e-5)
    assert vector_math.arcsinh(y) == pytest.approx(np.arcsinh(y), abs=1e-12)


@pytest.mark.parametrize(("base", "fresh"), [(1, 5), (60, 9), (64, 2), (120, 12)])
def test_a_growing_process_equals_one_fitted_to_all_of_its_rows(base, fresh):
    random = np.random.default_rng(base)
    points = points_of(random, base + fresh + 1)
    times = np.arange(-base, fresh + 1, dtype="f")
    y = random.integers(3, size=base + fresh)
    targets = np.eye(3, dtype="f")[y]
    kernel = gp.Kernel(falloff=0.7, noise=0.03, memory=50.0)
    process = gp.fitted_process(kernel, points[:base], times[:base], targets[:base], fresh)
    for row in range(fresh + 1):
        gp.project(process, row, points[base + row], row)
        if row < fresh:
            gp.add_to_process(process, row, points[base + row], row, y[base + row])
    scores = np.zeros(3)
    unexplained = gp.process_scores(process, fresh, scores)

    apart = np.linalg.norm(points[:, None] - points, axis=2).astype(float) / RADIUS
    likeness = np.exp(-0.7 * apart) * (0.3 + 0.7 * 50 / (50 + abs(times[:, None] - times)))
    weights = np.linalg.solve(likeness[:-1, :-1] + 0.03 * np.eye(len(y)), likeness[-1, :-1])
    prior = targets[:base].mean(0)
    assert scores == pytest.approx(prior + weights @ (targets - prior), abs=1e-3)
    assert unexplained == pytest.approx(1 - weights @ likeness[-1, :-1], abs=1e-3)


def test_a_group_votes_by_its_nearest_member_and_a_recent_row_by_itself():
    points = points_of(np.random.default_rng(0), 24)
    y = np.array([0] * 12 + [1] * 8 + [0, 1, 1])
    times = np.arange(-22, 1, dtype="f")
    voters = votes.voters(points[:22], y[:22], times[:22], 2, singles=2, delay=0.0, room=1)
    votes.add_voter(voters, 0, points[22], y[22])
    by_nearness, by_age = np.zeros((2, 2), "f")
    votes.vote(voters, 1, points[23], 0, by_nearness, by_age)

    near = votes.TOUCHING / (((points[:23] - points[23]) ** 2).sum(1) + votes.TOUCHING)
    near = np.array([near[:12].max(), near[12:20].max(), *near[20:]], float)
    newest = [11, 19, 20, 21, 22]
    youth = 1 / (1.5 - times[newest])
    for shares, weights in (by_nearness, near**4 * youth**0.5), (by_age, near**3 * youth):
        assert shares == pytest.approx(np.bincount(y[newest], weights) / weights.sum(), rel=1e-4)


@given(st.lists(st.floats(-1, 1, width=32), max_size=150))
def test_moving_averages(values):
    decays, averages = np.array([0.05, 0.99]), np.ones((2, 1))
    for value in values:
        add_to_averages(decays, np.array([value]), averages)
    weights = (1 - decays[:, None]) * decays[:, None] ** np.arange(len(values))[::-1]
    assert averages[:, 0] == pytest.approx(decays ** len(values) + weights @ values, abs=1e-9)


def test_calibration_undoes_overconfidence_and_a_bias():
    random, calibration = np.random.default_rng(0), Calibration()
    for _ in range(150):
        true = random.dirichlet([1, 1, 1], 200)
        claimed = true**1.5 * [2, 1, 1]
        claimed /= claimed.sum(1, keepdims=True)
        calibration.review(claimed, random.multinomial(1, true))
    assert np.abs(claimed - true).mean() > 0.08
    assert np.abs(calibration(claimed) - true).mean() < 0.015
