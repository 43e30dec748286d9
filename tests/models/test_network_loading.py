"""How TabPFN and TabICL find their weights, and what they do when memory runs out."""

from fractions import Fraction

import huggingface_hub.constants
import pytest
import torch

from harness.checkpoint import save_random_tabicl_checkpoint
from harness.tables import numbers_table
from icsl_stream.errors import IcslError
from icsl_stream.models.networks import tabicl
from icsl_stream.models.networks.tabpfn.network import TabPFNNetwork
from icsl_stream.settings import Settings

ON_THE_HUB = {
    TabPFNNetwork: (
        "Prior-Labs/TabPFN-v2-clf",
        "tabpfn-v2-classifier-finetuned-zk73skhh.ckpt",
    ),
    tabicl.TabICLNetwork: (tabicl.REPOSITORY, tabicl.FILE_NAME),
}


@pytest.fixture(params=ON_THE_HUB)
def make(request, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return request.param


@pytest.fixture
def weights(make, checkpoint, tmp_path):
    return checkpoint if make is TabPFNNetwork else save_random_tabicl_checkpoint(tmp_path / "i")


def test_offline_the_weights_come_from_the_hubs_cache(make, weights, tmp_path):
    repository, name = ON_THE_HUB[make]
    with pytest.raises(IcslError, match=f"cannot download .*{repository}, fetch {name}"):
        make(Settings())
    folder, commit = tmp_path / f"models--{repository.replace('/', '--')}", "0" * 40
    files = {"refs/main": commit.encode(), f"snapshots/{commit}/{name}": weights.read_bytes()}
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    assert make(Settings()).max_classes == 10


def test_a_named_file_that_is_missing_is_not_downloaded(make, tmp_path):
    with pytest.raises(IcslError, match="no checkpoint at"):
        make(Settings(checkpoint=tmp_path / "missing.ckpt"))


def test_a_checkpoint_that_holds_objects_is_refused(make, weights, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    monkeypatch.delenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", raising=False)
    path = tmp_path / "objects.ckpt"
    torch.save(torch.load(weights, weights_only=True) | {"extra": Fraction(1, 3)}, path)
    with pytest.raises(IcslError, match=r"is not a \w+ classifier checkpoint"):
        make(Settings(checkpoint=path))


def full_gpu(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


def full_host(*_):
    torch.empty(1 << 60, dtype=torch.uint8)


@pytest.mark.parametrize("allocate", [full_gpu, full_host])
def test_out_of_memory_is_a_memory_error_and_does_no_harm(make, weights, allocate, monkeypatch):
    network, (table, queries) = make(Settings(checkpoint=weights)), numbers_table(20)
    fitted = network.fit([table])
    (before,) = network.predict(fitted, [queries])
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Linear, "forward", allocate)
        with pytest.raises(MemoryError):
            network.fit([table])
        with pytest.raises(MemoryError):
            network.predict(fitted, [queries])
    assert network.predict(fitted, [queries])[0] == pytest.approx(before)
