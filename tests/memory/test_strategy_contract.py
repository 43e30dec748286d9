"""What every memory strategy promises, checked through the engine."""

from itertools import pairwise
from typing import get_args

import numpy as np
import pytest

from harness.driver import Driver, assert_same_answers, event, label, prequential
from icsl_stream.constants import MemoryName
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.retrieval import POOL_FACTOR
from icsl_stream.models.majority import MajorityModel
from tests.support.stored import memories

SHORT, LONG = 130, 16
STRATEGIES = [name for name in get_args(MemoryName) if name != "paper"]
each_strategy = pytest.mark.parametrize("name", STRATEGIES)


def options(name, **more):
    return {"memory": name, "short_term_rows": SHORT, "long_term_rows": LONG} | more


class RecordingModel(MajorityModel):
    """Notes the context of each refresh, and answers by the rows that it is shown."""

    def __init__(self, interval=25):
        self.interval, self.contexts = interval, []

    def refresh_interval(self, revision):
        return self.interval

    def refresh(self, context, learned):
        self.contexts.append((context.rows.index.tolist(), context.long_rows))

    def predict(self, context, fresh, queries):
        answers, rows = super().predict(context, fresh, queries), context.rows
        answers.probabilities[:, 0] = rows.index @ (1 + rows.y) + context.long_rows / 1000
        return answers


class UnavailableModel(RecordingModel):
    def predict(self, context, fresh, queries):
        raise ModelUnavailableError("no answer")


def driver_of(model, name, **more):
    return Driver(lambda *_: model, **options(name, **more))


def stored(driver):
    return memories(driver.store)["default"]


def drifting_records(count=480, corrections=True):
    """Late labels, gaps, text, ids, a constant, a late column, wild values and a rare class.
    The rule turns into noise at row 270."""
    random, timed = np.random.default_rng(5), []
    for id in range(count):
        side = int(random.integers(2))
        features = {"a": 4 * side + random.normal(), "t": f"c{side}", "id": f"u{id}", "one": 1}
        features |= (
            {"late": random.choice([random.normal(), 1e29], p=[0.9, 0.1])} if id > 200 else {}
        )
        features.pop(random.choice(["a", "t", *"_" * 30]), None)
        value = "rare" if id == 3 else "xy"[side] if id < 270 else "wxyz"[random.integers(4)]
        timed += [(id, event(id, features)), (id + random.uniform(0, 6), label(id, value))]
        if random.random() < 0.03 and corrections:
            timed.append((id + random.uniform(7, 200), label(id, "x")))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


RECORDS, UNCORRECTED = drifting_records(), drifting_records(corrections=False)


def run_in_pieces(driver, name, count):
    cuts = np.sort(np.random.default_rng(count).integers(len(RECORDS), size=count)).tolist()
    for number, (start, stop) in enumerate(pairwise([0, *cuts, None])):
        if number % 3:
            driver.restart(**options(name))
        driver.run(*RECORDS[start:stop])


@each_strategy
def test_batches_and_restarts_change_no_context_and_no_stored_row(name):
    whole, pieces = driver_of(RecordingModel(1), name), driver_of(RecordingModel(1), name)
    whole.run(*RECORDS)
    run_in_pieces(pieces, name, 120)
    assert_same_answers(pieces.predictions, whole.predictions, tolerance=0)
    assert stored(pieces) == stored(whole)


@each_strategy
def test_the_built_in_model_answers_alike_in_any_batches(name):
    whole, pieces = Driver(**options(name)), Driver(**options(name))
    whole.run(*RECORDS)
    run_in_pieces(pieces, name, 12)
    assert_same_answers(pieces.predictions, whole.predictions)
    assert {prediction.status for prediction in whole.predictions} == {"warming_up", "ok"}


@each_strategy
def test_later_records_change_no_earlier_prediction(name):
    alone = driver_of(RecordingModel(), name).run(*RECORDS[:700])
    wild = prequential(
        [{"a": 1e9, "t": "unheard of", "extra": n} for n in range(80)], "pq" * 40, 999
    )
    followed = driver_of(RecordingModel(), name).run(*RECORDS[:700], *wild)
    assert_same_answers(followed[: len(alone)], alone, tolerance=0)


@each_strategy
def test_stored_rows_depend_neither_on_answers_nor_on_when_the_model_refreshes(name):
    # A new class brings a refresh, so all three end on one.
    records = [*UNCORRECTED, event("end", {}), label("end", "last")]
    drivers = [driver_of(model, name) for model in (RecordingModel(1), UnavailableModel(200))]
    drivers.append(Driver(**options(name)))
    for driver in drivers:
        driver.run(*records)
    assert drivers[1].predictions[-1].status == "fallback"
    assert stored(drivers[0]) == stored(drivers[1]) == stored(drivers[2])


def assert_well_formed(contexts, most):
    for index, long_rows in contexts:
        assert index == sorted(set(index))
        assert long_rows < len(index) <= most
        assert index[long_rows:] == list(range(index[long_rows], index[-1] + 1))


@each_strategy
@pytest.mark.parametrize(("short", "long"), [(SHORT, LONG), (1, 0), (1, 3)])
def test_a_context_is_bounded_and_ends_in_a_run_of_the_newest_rows(name, short, long):
    driver = driver_of(model := RecordingModel(1), name, short_term_rows=short, long_term_rows=long)
    driver.run(*UNCORRECTED[: 4 * short + 240])
    assert [index[-1] for index, _ in model.contexts] == list(range(driver.counts().labels_seen))
    assert_well_formed(model.contexts, short + long)
    assert len(stored(driver)) <= short + long * (POOL_FACTOR if name == "retrieval" else 1)


@each_strategy
def test_stored_rows_are_real_rows_with_their_corrected_labels(name):
    driver = driver_of(RecordingModel(), name)
    driver.run(*prequential([{"n": n} for n in range(300)], "xy" * 150))
    oldest = stored(driver)[0]
    driver.run(label(oldest.index, "new"))
    first, *others = rows = stored(driver)
    assert all(np.frombuffer(row.vector).tolist() == [row.index] for row in rows)
    assert all(row.label == row.index % 2 for row in others)
    assert first.label == 2 or first.index > oldest.index  # the refresh may have pushed it out


@pytest.mark.parametrize("before", ["dual", "retrieval", "shrinking"])
@pytest.mark.parametrize("after", STRATEGIES)
def test_a_change_of_strategy_or_size_keeps_the_rows_that_fit(before, after):
    driver = driver_of(model := RecordingModel(1), before)
    driver.run(*UNCORRECTED[:500])
    rows = stored(driver)
    driver.restart(**options(after, short_term_rows=400))
    driver.run(event("roomy", {}), label("roomy", "x"))
    assert stored(driver)[:-1] == rows
    assert_well_formed(model.contexts[-1:], 400 + LONG)

    driver.restart(**options(after, short_term_rows=20))
    driver.run(event("tight", {}), label("tight", "x"))
    assert stored(driver)[-20:-2] == rows[-18:]
    assert len(model.contexts[-1][0]) >= 20 + LONG * 3 // 4
    assert_well_formed(model.contexts[-1:], 20 + LONG)


@each_strategy
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("features", "classes"),
    [
        (lambda n: {}, 2),
        (lambda n: {"a": 1, "t": "same"}, 1),
        (lambda n: {"a": [1e29, -1e29, 1e-300, 0, "x"][n % 5], "b": 1e-300 * n or 1e29}, 2),
        (lambda n: {f"f{n // 2}": n}, 30),
    ],
    ids=["empty", "constant", "extremes", "new features and many classes"],
)
def test_awkward_streams_leave_a_context_that_the_built_in_model_can_use(name, features, classes):
    sizes = {"short_term_rows": 12, "long_term_rows": 4}
    driver = driver_of(RecordingModel(), name, **sizes)
    driver.run(*prequential(map(features, range(130)), [n % classes for n in range(130)]))
    builtin = Driver(**options(name, **sizes))
    builtin.store.apply(driver.store.entries)
    builtin.restart(**options(name, **sizes))
    (prediction,) = builtin.run(event("next", features(3)))
    assert (prediction.status, prediction.model) == ("ok", "builtin")
