"""What lies between a stream and a network that appends fresh rows to its cache."""

import numpy as np
import pandas as pd
import pytest
from torch.nn.modules.module import register_module_forward_hook

from harness.checkpoint import save_random_sequence_checkpoint
from harness.driver import (
    Driver,
    assert_same_answers,
    event,
    label,
    prequential,
    threshold_task,
)
from icsl_stream import StreamClassifier
from icsl_stream.models.factory import model_factory
from icsl_stream.models.networks.registry import load_runner
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from tests.support.networks import AppendingNeighbours


def driver_of(runner, **settings):
    return Driver(model_factory(lambda _: runner), **{"model": "sequence"} | settings)


@pytest.fixture
def runner(tmp_path):
    checkpoint = save_random_sequence_checkpoint(tmp_path, "jamba")
    return load_runner("sequence", Settings(checkpoint=checkpoint))


def test_a_micro_batch_of_several_streams_is_one_pass_with_two_tokens_an_event(runner):
    driver = driver_of(runner, refresh=1000)
    rows, labels = threshold_task(100)[0], "ab" * 50
    records = [prequential(rows, labels, stream=stream) for stream in "xyz"]
    driver.run(*(record for own in records for record in own[:100]))
    fits, size = runner.counts["fits"], runner.contexts.size_bytes
    tokens_by_pass = []

    def count_tokens(module, inputs, output):
        if hasattr(output, "last_hidden_state"):  # the backbone's
            tokens_by_pass.append(output.last_hidden_state.shape[1])

    with register_module_forward_hook(count_tokens):
        driver.run(*(record for own in records for record in own[100:]))
    assert tokens_by_pass == [3 * (2 * 50 + 1)]
    assert runner.counts["fits"] == fits
    assert runner.contexts.size_bytes > size


def test_the_cache_stays_bounded(runner):
    driver, sizes = driver_of(runner, short_term_rows=40, long_term_rows=0, refresh=20), []
    records = prequential(*threshold_task(300))
    for start in range(0, 600, 10):
        driver.run(*records[start : start + 10])
        sizes.append(runner.contexts.size_bytes)
    assert max(sizes[30:]) <= max(sizes[:30])


@pytest.mark.parametrize("classes", [3, 25])
def test_a_label_and_its_correction_count_at_once_with_any_number_of_classes(classes):
    runner = Runner("sequence", AppendingNeighbours())
    driver = driver_of(runner, refresh=1000)
    driver.run(*prequential([{"a": n} for n in range(classes)], range(classes)), event("e", {}))
    fits = runner.counts["fits"]
    asked = driver.run(
        *(event("far", {"a": 900}), label("far", 1), event("again", {"a": 900})),
        *(label("far", 0), event("corrected", {"a": 900})),
    )
    assert [p.label for p in asked[1:]] == [1, 0]
    assert asked[0].probabilities["1"] < 0.5
    assert runner.counts["fits"] == fits


def test_the_blends_network_sees_each_label_once_however_old_its_context():
    network = AppendingNeighbours()
    settings = {"model": "blend", "blend_with": "sequence", "refresh": 500}
    driver_of(Runner("sequence", network), **settings).run(
        *prequential([{"a": n} for n in range(700)], "ab" * 350)
    )
    assert network.seen == [list(range(count)) for count in range(2, 700)]


def test_out_of_memory_splits_the_queries_and_each_keeps_what_it_may_see():
    class Cramped(AppendingNeighbours):
        def predict_after(self, fitted, tails, queries):
            if len(queries[0]) > 3:
                raise MemoryError
            return super().predict_after(fitted, tails, queries)

    records = prequential(*threshold_task(120))
    cramped, roomy = (driver_of(Runner("sequence", n)) for n in (Cramped(), AppendingNeighbours()))
    assert_same_answers(cramped.run(*records), roomy.run(*records), tolerance=1e-6)


@pytest.mark.parametrize(
    ("settings", "fair_rows"),
    [({}, [750]), ({"long_term_rows": 0}, [0]), ({"memory": "paper", "refresh": 250}, [0])],
)
def test_the_network_scales_to_the_short_term_rows_if_there_are_others(settings, fair_rows):
    runner, records = Runner("sequence", AppendingNeighbours()), prequential(*threshold_task(1300))
    driver_of(runner, **settings).run(*records[::2], *records[1::2], event("next", {}))
    assert [t.fair_rows for t in runner.contexts.peek("default").plan.tables] == fair_rows


def test_the_balanced_memory_neither_inflates_nor_hides_a_rare_class_in_the_shipped_model():
    rows, rare = threshold_task(20_100)[0], (np.arange(20_100) % 200 == 0).tolist()
    model = StreamClassifier("sequence", history="off")  # which would find the period
    for row, value in zip(rows[:20_000], rare, strict=False):
        model.learn_one(row, value)
    predicted = model.predict_proba_many(pd.DataFrame(rows[20_000:]))[True].mean()
    assert 0.005 / 2 < predicted < 0.005 * 2


def test_the_estimator_gives_the_engines_answers_and_keeps_them_when_saved(tmp_path):
    checkpoint, (rows, labels) = (
        save_random_sequence_checkpoint(tmp_path, "mamba"),
        threshold_task(60),
    )
    model = StreamClassifier("sequence", checkpoint=checkpoint)
    for row, value in zip(rows, labels, strict=True):
        model.learn_one(row, value)
    model.save(tmp_path / "saved")
    records = *prequential(rows, labels), event("next", {"a": 1})
    expected = Driver(model="sequence", checkpoint=checkpoint).run(*records)[-1].probabilities
    for each in (model, StreamClassifier.load(tmp_path / "saved")):
        assert each.predict_proba_one({"a": 1}) == pytest.approx(expected, abs=1e-5)
