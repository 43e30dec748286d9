import os

import numpy as np
import pytest
import torch

from icsl_stream.errors import IcslError
from icsl_stream.models.factory import model_factory
from icsl_stream.models.tabpfn.runner import TabPFNRunner
from icsl_stream.models.tabpfn.weights import load_weights
from icsl_stream.settings import Settings
from tests.support.checkpoint import reference_probabilities
from tests.support.driver import Driver, event, label, prequential, threshold_task

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_cached_answers_of_two_streams_equal_the_classifiers(checkpoint, device):
    driver = Driver(model="tabpfn", memory="paper", checkpoint=checkpoint, device=device)
    tasks = {"one": threshold_task(50, seed=1), "two": threshold_task(50, seed=2)}
    for stream, (rows, labels) in tasks.items():
        records = prequential(rows[:40], labels[:40], stream=stream)
        driver.run(*records[::2], *records[1::2])
    for at in (40, 45):  # the second round is answered from the cache
        for stream, (rows, labels) in tasks.items():
            asked = driver.run(*(event(id, rows[id], stream=stream) for id in range(at, at + 5)))
            x = [list(row.values()) for row in rows]
            expected = reference_probabilities(
                checkpoint, x[:40], labels[:40], x[at : at + 5], device="cpu"
            )
            assert [p.probabilities for p in asked] == [
                pytest.approx(e, abs=1e-4) for e in expected
            ]


@needs_cuda
def test_cuda_is_the_default_where_there_is_one(checkpoint):
    before = torch.cuda.memory_allocated()
    driver = Driver(model="tabpfn", checkpoint=checkpoint)
    assert driver.run(*prequential(*threshold_task(20)))[-1].model == "tabpfn"
    assert torch.cuda.memory_allocated() > before


def test_a_context_is_fitted_once_for_all_its_events(checkpoint, monkeypatch):
    fits, fit = [], TabPFNRunner._fit
    monkeypatch.setattr(TabPFNRunner, "_fit", lambda *given: fits.append(1) or fit(*given))
    driver = Driver(model="tabpfn", checkpoint=checkpoint)
    records = prequential(*threshold_task(30))
    driver.run(*records[::2], *records[1::2])
    for id in "xyz":
        driver.run(event(id, {"a": 1}))
    assert len(fits) == 1


class ContextShares:
    """What a calibrated network says when the features tell it nothing."""

    def predict(self, stream, digest, table, queries):
        return np.tile(np.bincount(table.y) / len(table.y), (len(queries), 1))


def test_the_balanced_memory_does_not_inflate_a_rare_class():
    rare = (np.random.default_rng(0).random(60_000) < 0.002).tolist()
    driver = Driver(model_factory(ContextShares), model="tabpfn")
    predictions = driver.run(*prequential([{"a": n % 7} for n in range(len(rare))], rare))
    predicted = np.mean([p.probabilities["true"] for p in predictions[30_000:]])
    assert predicted == pytest.approx(np.mean(rare[30_000:]), rel=0.2)


def test_corrected_labels_count_towards_the_class_rates():
    driver = Driver(model_factory(ContextShares), model="tabpfn")
    driver.run(*prequential([{"a": n % 7} for n in range(3000)], ["genuine"] * 3000))
    driver.run(*(label(id, "fraud") for id in range(0, 3000, 10)))
    driver.restart(model="tabpfn")
    (prediction,) = driver.run(event("next", {"a": 1}))
    assert prediction.probabilities["fraud"] == pytest.approx(0.1, abs=0.005)


def test_past_ten_classes_the_builtin_model_answers_and_an_alert_says_why(checkpoint):
    driver = Driver(model="tabpfn", checkpoint=checkpoint)
    last = driver.run(*prequential([{"a": n} for n in range(12)], range(12)))[-1]
    assert (last.status, last.model, len(last.probabilities)) == ("fallback", "builtin", 11)
    assert "classes" in driver.alerts[0].message


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_cannot_run_code(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"config": Trap(tmp_path / "ran")}, tmp_path / "bad.ckpt")
    with pytest.raises(IcslError, match="not a TabPFN classifier checkpoint"):
        load_weights(tmp_path / "bad.ckpt")
    assert not (tmp_path / "ran").exists()


def test_a_device_that_is_not_there_is_named(checkpoint):
    with pytest.raises(IcslError, match="no device cuda:99"):
        TabPFNRunner(Settings(checkpoint=checkpoint, device="cuda:99"))
