"""What is particular to each memory strategy."""

import numpy as np
import pytest

from harness.driver import Driver, prequential, threshold_task
from icsl_stream.features.columns import Columns
from icsl_stream.memory import distances
from icsl_stream.memory.distances import DistanceSpace
from icsl_stream.memory.factory import make_memory
from icsl_stream.memory.rows import Rows


def columns(*is_text):
    return Columns([(str(at), each) for at, each in enumerate(is_text)])


def filled(name, x, y, short=10, long=40):
    x, index = np.reshape(x, (len(y), -1)).astype(float), np.arange(len(y))
    memory = make_memory(name, short, long, columns(*[False] * x.shape[1]))
    memory.add(Rows(index, index, np.array(y, int), x))
    return memory


def older(memory):
    return memory.context_rows()[:-10]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_the_window_holds_the_newest_rows_whatever_their_class():
    memory = filled("window", normal(200), [1] + [0] * 199)
    assert (memory.context_rows().index.tolist(), memory.long_rows) == (list(range(150, 200)), 0)


@pytest.mark.parametrize("name", ["dual", "reservoir", "prototypes", "uncertainty", "retrieval"])
@pytest.mark.parametrize("rare", [1, 39])
def test_no_class_is_lost_while_the_store_has_a_row_for_each(name, rare):
    memory = filled(name, normal(500), [*range(rare), *[rare] * (500 - rare)])
    assert set(memory.rows[: memory.long_rows].y.tolist()) == set(range(rare + 1))


def test_the_reservoir_samples_all_of_each_class_s_past_evenly():
    y = np.arange(20_010) % 10 == 0
    rows = older(filled("reservoir", normal(len(y)), y, long=800))
    for of_class in (rows.index[rows.y == 0], rows.index[rows.y == 1]):
        assert len(of_class) == 400
        assert np.bincount(of_class // 5000) == pytest.approx([100] * 4, abs=25)


def test_prototypes_cover_clusters_that_the_stream_has_left():
    centres = np.repeat([10, 20, 30, 0], [20, 20, 20, 600])
    x, y = centres + 0.3 * normal(len(centres)), [0] * len(centres)
    assert set(centres[older(filled("prototypes", x, y)).index]) == {0, 10, 20, 30}
    assert set(centres[older(filled("dual", x, y)).index]) == {0}


def test_uncertainty_keeps_the_rows_near_the_boundary():
    x = normal(3000)
    by_doubt, by_age = (older(filled(name, x, x > 0)).x for name in ("uncertainty", "dual"))
    assert (abs(by_doubt) < 0.2).mean() > 2 * (abs(by_age) < 0.2).mean()


def test_uncertainty_drops_the_older_of_two_like_rows():
    # The newcomer's label surprises, so it is admitted at the cost of row 1, which row 3 repeats.
    memory = filled("uncertainty", [0, 5, 9, 5, 20, 20, 0], [0, 0, 0, 0, 1, 0, 0], short=1, long=5)
    assert memory.rows.index.tolist() == [0, 2, 3, 4, 5, 6]


def test_retrieval_brings_back_the_rows_of_a_region_that_returns():
    centres = np.repeat([0, 10, 0], [60, 200, 10])
    memory = filled("retrieval", centres + normal(len(centres)), [0] * len(centres))
    assert centres[older(memory).index].tolist() == [0] * 40


def test_the_retrieval_pool_counts_against_the_cache():
    def size(name):
        driver = Driver(model="majority", memory=name, short_term_rows=10, long_term_rows=400)
        driver.run(*prequential(*threshold_task(2100)))
        return driver.engine.cache.take("default").size_bytes()

    assert size("retrieval") > size("dual") + 1500 * 3 * 8


def test_the_window_shrinks_to_the_rows_since_a_drift_and_only_then():
    x = normal(2600, 2)
    steady = x[:, 0] > 0
    assert len(filled("shrinking", x, steady, short=5000).rows) == 2600
    flipped = steady ^ (np.arange(2600) >= 2000)
    assert filled("shrinking", x, flipped, short=5000).rows.index[0] == pytest.approx(2000, abs=30)


def test_the_space_ignores_units_ids_and_constants():
    a, count = normal(100, 1), np.arange(100.0)[:, None]
    cluttered = np.hstack([1e12 + 1e3 * a, count, 0 * a, np.nan * a])
    expected = DistanceSpace(columns(False))(a)
    assert np.array_equal(DistanceSpace(columns(False, True, False, False))(cluttered), expected)


def test_a_wild_value_does_not_squash_the_others():
    assert len(np.unique(DistanceSpace(columns(False))(np.append(normal(99), 1e29)[:, None]))) > 30


@pytest.mark.parametrize(("is_text", "values"), [(True, [7, 8, 4e9, np.nan]), (False, [1, np.nan])])
def test_categories_and_presence_set_rows_apart(is_text, values):
    points = DistanceSpace(columns(is_text))(np.array(values * 5)[:, None])
    assert len(np.unique(points, axis=0)) == len(values)


def test_searching_in_chunks_finds_the_same(monkeypatch):
    points, y = np.rint(20 * normal(50, 3)), np.arange(50) % 3

    def found():
        return [
            distances.nearest(points, points[::7])[0].tolist(),
            distances.near_duplicates(points, 9).tolist(),
            distances.neighbour_errors(points, y, 20, voters=3).tolist(),
        ]

    whole = found()
    monkeypatch.setattr(distances, "CHUNK_DISTANCES", 160)
    assert found() == whole
