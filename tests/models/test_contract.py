"""What every model promises, checked through the engine."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.checkpoint import (
    ARCHS,
    save_random_sequence_checkpoint,
    save_random_tabicl_checkpoint,
)
from harness.driver import (
    Driver,
    assert_same_answers,
    event,
    label,
    prequential,
    threshold_task,
)
from icsl_stream.messages.inputs import Tick
from icsl_stream.models.factory import local_models, model_factory
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from tests.support.networks import Neighbours


@pytest.fixture(scope="module", params=["builtin", "tabpfn", "tabicl", "blend", *ARCHS])
def model(request, checkpoint, tmp_path_factory):
    """Makes drivers with a small memory, so that rows also leave it."""
    if request.param == "tabicl":
        checkpoint = save_random_tabicl_checkpoint(tmp_path_factory.mktemp("tabicl") / "small.ckpt")
    name = "sequence" if request.param in ARCHS else request.param
    if name == "sequence":
        checkpoint = save_random_sequence_checkpoint(tmp_path_factory.mktemp(name), request.param)
    make_model = local_models(Settings(model=name, checkpoint=checkpoint))
    if request.param == "blend":  # with a network that earns some weight
        runner = Runner("tabpfn", Neighbours())
        make_model = model_factory(lambda _: runner)
    options = {"model": name, "short_term_rows": 60, "long_term_rows": 20}

    def new_driver(**more):
        driver = Driver(make_model, **options | more)
        driver.options = options | more
        return driver

    return new_driver


def messy_records(seed, count=130):
    """Two streams with late, early, missing and corrected labels, and shifting features."""
    random, timed = np.random.default_rng(seed), []
    for id in range(count):
        features = {
            "a": random.normal(),
            "n": int(random.integers(3)),
            "t": f"c{random.integers(4)}",
        }
        features |= {"late": random.normal()} if id > count // 2 else {}
        features.pop(random.choice(["a", "t", *"_" * 10]), None)
        stream = "main" if random.random() < 0.85 else "side"
        timed.append((id, event(id, features, stream=stream)))
        for _ in range(random.choice([0, 1, 2], p=[0.1, 0.8, 0.1])):
            value = "xyz"[random.integers(2 if id < 80 else 3)]
            timed.append((id + random.uniform(-2, 12), label(id, value, stream=stream)))
    timed += [(at, None) for at in random.uniform(0, count, 5)]
    return [
        record | {"at": int(at + 10)} if record else Tick(int(at + 10))
        for at, record in sorted(timed, key=lambda pair: pair[0])
    ]


def assert_answered_by_model(driver):
    for prediction in driver.predictions:
        assert prediction.model == driver.options["model"]
        if prediction.labels_seen:
            shares = prediction.probabilities
            assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
            assert min(shares.values()) >= 0
            assert shares[str(prediction.label)] == max(shares.values())


@settings(max_examples=5)
@given(
    st.integers(0, 10_000),
    st.lists(st.tuples(st.integers(0, 260), st.booleans()), min_size=3, max_size=30),
)
def test_batches_and_restarts_are_invisible(model, seed, cuts):
    records = messy_records(seed)
    whole, pieces = model(label_wait="10ms"), model(label_wait="10ms")
    whole.run(*records)
    for (start, restarts), (stop, _) in pairwise([(0, False), *sorted(cuts), (None, False)]):
        if restarts:
            pieces.restart(**pieces.options)
        pieces.run(*records[start:stop])
    assert_same_answers(pieces.predictions, whole.predictions)
    assert pieces.engine.counts() == whole.engine.counts()
    assert_answered_by_model(whole)


def test_one_record_at_a_time_with_no_cache_equals_one_batch(model):
    records, single = messy_records(1), model()
    single.engine.cache.limit_bytes = 0
    for record in records:
        single.run(record)
    assert_same_answers(single.predictions, model().run(*records))


@settings(max_examples=5)
@given(st.integers(0, 10_000), st.integers(20, 220))
def test_later_records_change_no_earlier_prediction(model, seed, cut):
    past = messy_records(seed)[:cut]
    alone = model().run(*past)
    wild = [{"a": 1e9, "t": "unheard of", "extra": n} for n in range(9)]
    future = [label(p.id, "own", stream=p.stream) for p in alone[-3:]]
    future += prequential(wild, "pqpqpqpqp", first=1000, stream="main")
    assert_same_answers([p for p in model().run(*past, *future) if p.id < 1000], alone, 1e-4)


def trained(model, count=120):
    driver = model()
    driver.run(*prequential(*threshold_task(count)))
    return driver


def answers(driver, *rows):
    ids = range(len(driver.predictions) + 1000, 10**6)
    return [prediction.probabilities for prediction in driver.run(*map(event, ids, rows))]


def test_answers_depend_on_the_features(model):
    low, high = answers(trained(model), {"a": -2, "b": 0, "c": 0}, {"a": 2, "b": 0, "c": 0})
    assert abs(low["up"] - high["up"]) > 0.01


def test_key_order_does_not_matter(model):
    rows, labels = threshold_task(60)
    backwards = [dict(reversed(row.items())) for row in rows]
    expected = model().run(*prequential(rows, labels))
    assert_same_answers(model().run(*prequential(backwards, labels)), expected, tolerance=0)


def test_all_spellings_of_a_gap_or_a_number_agree(model):
    gaps = [None, "", "n/a", float("nan"), float("inf"), 1e308]
    absent, *spelt = answers(trained(model), {"a": 1.5}, *({"a": "1.5", "b": gap} for gap in gaps))
    assert spelt == [pytest.approx(absent, abs=1e-4)] * len(gaps)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([{"a": n} for n in range(20)], "x" * 20),
        ([{"a": 1}] * 20, "xy" * 10),
        ([{}] * 20, "xy" * 10),
        ([{"id": f"u{n}"} for n in range(20)], "xy" * 10),
        ([{"a": [1e29, -1e29, 1e-300, 0, "x"][n % 5], "b": n} for n in range(20)], "xy" * 10),
        ([{f"f{n}": n} for n in range(20)], "xy" * 10),
        ([{"a": n % 13} for n in range(20)], [n % 13 for n in range(20)]),
        ([{"zone": ["4011AB", 4011, f"new{n}"][n % 3]} for n in range(20)], "xy" * 10),
    ],
    ids=[
        "one class",
        "constant",
        "empty",
        "ids",
        "extremes",
        "new features",
        "many classes",
        "mixed types",
    ],
)
def test_awkward_streams_are_answered(model, rows, labels):
    driver = model()
    assert len(driver.run(*prequential(rows, labels))) == 20
    assert_answered_by_model(driver)


def test_a_new_class_has_a_probability_from_its_first_label_on(model):
    driver = trained(model)
    driver.run(event("odd", {"a": 9}), label("odd", "new"))
    assert answers(driver, {"a": 9})[0]["new"] > 0


def test_a_unique_string_in_every_event_changes_nothing(model):
    rows, labels = threshold_task(100)
    tagged = [row | {"token": f"t-{number}"} for number, row in enumerate(rows)]
    expected = model().run(*prequential(rows, labels))
    assert_same_answers(model().run(*prequential(tagged, labels)), expected)


def test_epoch_milliseconds_keep_their_precision(model):
    epoch, driver = 1_767_225_600_000, model()
    offsets = np.random.default_rng(0).integers(1000, size=120).tolist()
    driver.run(*prequential([{"t": epoch + ms} for ms in offsets], [ms // 500 for ms in offsets]))
    early, late = answers(driver, {"t": epoch + 50}, {"t": epoch + 950})
    assert abs(early["1"] - late["1"]) > 0.003


def test_a_change_of_model_or_memory_size_keeps_the_rows(model):
    driver = trained(model)
    other = "tabpfn" if driver.options["model"] == "builtin" else "builtin"
    for changed in ({"model": other}, {"short_term_rows": 30}, {"short_term_rows": 500}):
        driver.restart(**driver.options | changed)
        (prediction,) = driver.run(event(str(changed), {"a": 2, "b": 0, "c": 0}))
        assert (prediction.status, prediction.labels_seen) == ("ok", 120)
        assert prediction.model in ("tabpfn", "tabicl", "sequence") or prediction.label == "up"
