"""What lies between a stream and any network."""

import numpy as np
import pytest

from harness.driver import accuracy, event, label, prequential, threshold_task
from tests.support.networks import Neighbours, Shares, driver_of


class Counting(Shares):
    def __init__(self):
        self.rows = []

    def fit(self, tables):
        self.rows += [len(table.y) for table in tables]
        return super().fit(tables)


def test_a_context_is_rebuilt_every_250_labels_and_sooner_while_it_fills():
    network = Counting()
    driver_of(network, short_term_rows=3000).run(*prequential(*threshold_task(2000)))
    steps = np.diff(network.rows)
    assert steps.tolist() == sorted(steps)
    assert steps[0] < 5
    assert steps[-3:].tolist() == [250] * 3


@pytest.mark.parametrize("model", ["tabpfn", "blend"])
def test_refresh_counts_labels_whatever_the_batches(model):
    network, (rows, _) = Counting(), threshold_task(200)
    driver = driver_of(network, model=model, refresh=40)
    for record in prequential(rows, "ab" * 100):
        driver.run(record)
    assert network.rows == [2, 42, 82, 122, 162]


def test_the_balanced_memory_does_not_inflate_a_rare_class():
    rare = (np.random.default_rng(0).random(30_000) < 0.004).tolist()
    records = prequential([{"a": n % 7} for n in range(len(rare))], rare)
    predicted = np.mean(
        [p.probabilities["true"] for p in driver_of(Shares()).run(*records)[15_000:]]
    )
    assert predicted == pytest.approx(np.mean(rare[15_000:]), rel=0.2)


def test_corrected_labels_count_towards_the_class_rates():
    driver = driver_of(Shares())
    driver.run(*prequential([{"a": n % 7} for n in range(3000)], ["genuine"] * 3000))
    driver.run(*(label(id, "fraud") for id in range(0, 3000, 10)))
    driver.restart(model="tabpfn")
    (prediction,) = driver.run(event("next", {"a": 1}))
    assert prediction.probabilities["fraud"] == pytest.approx(0.1, abs=0.005)


def test_a_class_that_has_left_the_memory_is_not_ruled_out():
    driver = driver_of(Neighbours(), short_term_rows=20, long_term_rows=0)
    last = driver.run(*prequential([{"a": n % 2} for n in range(100)], "zz" + "xy" * 49))[-1]
    assert 0 < last.probabilities["z"] < 0.01


@pytest.mark.parametrize("classes", [11, 40, 130])
def test_any_number_of_classes_is_told_apart(classes):
    labels = np.random.default_rng(0).permutation(np.arange(4 * classes) % classes).tolist()
    records = prequential([{"a": y} for y in labels], labels)
    driver = driver_of(Neighbours(), refresh=1, max_classes=200)
    driver.run(*records[::2], *records[1::2])
    asked = driver.run(*(event(f"q{y}", {"a": y + 0.1}) for y in range(classes)))
    assert {p.model for p in asked} == {"tabpfn"}
    assert accuracy(asked, range(classes)) == 1
    assert min(max(p.probabilities.values()) for p in asked) > 0.9


def test_of_too_many_features_the_telling_ones_are_kept():
    class Seeing(Shares):
        def answer(self, table, x):
            self.seen = x[0]
            return super().answer(table, x)

    x, network = np.random.default_rng(0).normal(size=(120, 1200)).round(3), Seeing()
    x[:, 1150] = np.exp(9 * x[:, 1150])
    rows = [{f"f{n:04}": value for n, value in enumerate(row)} for row in x.tolist()]
    records = prequential(rows, ((x[:, 1150] > 1) | (x[:, 700] > 0.5)).tolist())
    driver = driver_of(network)
    driver.run(*records[::2], *records[1::2])
    driver.run(event("which", {f"f{n:04}": n for n in range(1200)}))
    assert len(network.seen) == 500
    assert {700, 1150} <= set(network.seen)


def test_a_columns_type_follows_its_values_type_and_not_their_number():
    class Typed(Shares):
        kinds = frozenset()

        def answer(self, table, x):
            self.kinds |= {(table.x.shape[1], *table.categorical)}
            return super().answer(table, x)

    network = Typed()
    rows = [
        {"n": n % 2 if n < 150 else n, "t": f"c{n % (1 if n < 150 else 45)}"} for n in range(400)
    ]
    driver_of(network, short_term_rows=100).run(*prequential(rows, "ab" * 200))
    assert network.kinds == {(2, 1)}
