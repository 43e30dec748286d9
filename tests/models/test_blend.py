import numpy as np
import pytest
from msgspec.structs import replace

from harness.driver import (
    Driver,
    accuracy,
    assert_same_answers,
    prequential,
    real_stream,
    threshold_task,
)
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.settings import Settings
from tests.support.networks import Neighbours, Shares, driver_of
from tests.support.stored import memories


@pytest.mark.parametrize(("name", "delay"), [("elec", 0), ("elec", 100), ("noaa", 0)])
def test_random_weights_cost_no_accuracy(checkpoint, name, delay):
    rows = SampleFile(real_stream(name), limit=3000)
    alone = backtest(rows, Settings(), "default", delay)
    blend = backtest(rows, Settings(model="blend", checkpoint=checkpoint), "default", delay)
    assert blend.fallbacks == 0
    assert blend.accuracy == pytest.approx(alone.accuracy, abs=0.003)


def stripes(x):
    return np.sin(9 * x[:, 0]) > 0


class Striped(Shares):
    """Has the right prior for `stripes`, but must learn from its context which class is which."""

    def answer(self, table, x):
        counts = np.ones((2, 2))
        np.add.at(counts, (stripes(table.x).astype(int), table.y), 1)
        return (counts / counts.sum(1, keepdims=True))[stripes(x).astype(int)]


def test_an_informative_network_gains_and_loses_its_weight_when_it_stops_telling():
    x = np.random.default_rng(0).normal(size=(5000, 6)).round(3)
    labels = np.append(stripes(x[:2000]), x[2000:, 1] > 0).tolist()
    records = prequential([dict(zip("abcdef", row, strict=True)) for row in x.tolist()], labels)
    blend, alone = driver_of(Striped(), model="blend").run(*records), Driver().run(*records)

    def gain(part):
        return accuracy(blend[part], labels[part]) - accuracy(alone[part], labels[part])

    assert gain(slice(100, 2000)) > 0.1
    assert gain(slice(3000, None)) > -0.005


def test_while_the_network_is_down_the_blend_is_the_builtin_model():
    class Failing(Neighbours):
        is_down = False

        def predict(self, fitted, queries):
            assert not self.is_down, "down"
            return super().predict(fitted, queries)

    records, network = prequential(*threshold_task(900)), Failing()
    disturbed, calm = driver_of(network, model="blend"), driver_of(Neighbours(), model="blend")
    disturbed.run(*records[:400])
    network.is_down = True
    during = disturbed.run(*records[400:1200])
    network.is_down = False
    after = disturbed.run(*records[1200:])
    calm.run(*records)

    assert {(p.status, p.model) for p in during} == {("fallback", "builtin")}
    assert {(p.status, p.model) for p in after} == {("ok", "blend")}
    assert [alert.kind for alert in disturbed.alerts] == ["model_unavailable"]
    assert memories(disturbed.store) == memories(calm.store)
    assert_same_answers([replace(p, status="ok") for p in during], Driver().run(*records)[200:600])


def test_labels_that_were_waiting_survive_a_change_to_the_blend_and_back():
    rows, labels = threshold_task(900)
    records, driver = prequential(rows, labels), driver_of(Neighbours(), model="builtin")
    events, late = records[::2], records[1::2]
    for at, model in zip(range(0, 900, 100), ["builtin", "blend", "blend"] * 3, strict=True):
        driver.restart(model=model)
        driver.run(*late[max(0, at - 100) : at], *events[at : at + 100])
    assert {p.status for p in driver.predictions[100:]} == {"ok"}
    assert accuracy(driver.predictions[300:], labels[300:]) > 0.95
