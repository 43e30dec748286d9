import os

import pytest
import torch

from harness.checkpoint import reference_probabilities
from harness.driver import Driver, event, prequential, threshold_task
from icsl_stream.errors import IcslError
from icsl_stream.models.networks.registry import load_runner
from icsl_stream.models.networks.tabpfn.network import load_weights
from icsl_stream.settings import Settings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_cached_and_batched_answers_of_two_streams_equal_the_classifiers(checkpoint, device):
    driver = Driver(
        model="tabpfn", memory="paper", checkpoint=checkpoint, device=device, precision="float32"
    )
    tasks = {"one": threshold_task(50, seed=1), "two": threshold_task(50, seed=2)}
    for stream, (rows, labels) in tasks.items():
        records = prequential(rows[:40], labels[:40], stream=stream)
        driver.run(*records[::2], *records[1::2])
    for at in (40, 45):  # the second round is answered from the cache
        ids = range(at, at + 5)
        both = driver.run(*(event(id, tasks[s][0][id], stream=s) for s in tasks for id in ids))
        for stream, (rows, labels) in tasks.items():
            asked = [prediction for prediction in both if prediction.stream == stream]
            x = [list(row.values()) for row in rows]
            expected = reference_probabilities(
                checkpoint, x[:40], labels[:40], x[at : at + 5], device=device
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
        load_runner("tabpfn", Settings(checkpoint=checkpoint, device="cuda:99"))
