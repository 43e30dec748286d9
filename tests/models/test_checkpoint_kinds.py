"""Gates and sequence models share a suffix and a setting."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness.checkpoint import save_random_sequence_checkpoint
from harness.processes import error_of
from icsl_stream.errors import IcslError
from icsl_stream.models.builtin import gate
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings

BLEND = {"model": "blend", "blend_with": "sequence"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    whole = save_random_sequence_checkpoint(folder, "neox").read_bytes()
    (folder / "cut.safetensors").write_bytes(whole[:-9])
    (folder / "later.safetensors").write_bytes(whole.replace(b'version\\":1', b'version\\":7'))
    (folder / "neox.bin").write_bytes(whole)
    save_file({"w": np.ones(1)}, folder / "foreign.safetensors")
    for name in ("gate.safetensors", "gate.bin"):
        shutil.copy(gate.SHIPPED, folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "settings", "is_gate", "is_networks"),
    [
        ("gate.safetensors", BLEND, True, False),
        ("gate.bin", {}, True, False),
        ("neox.safetensors", BLEND, False, True),
        ("neox.safetensors", {"streams": {"s": {"model": "sequence"}}}, False, True),
        ("foreign.safetensors", {"model": "blend"}, False, True),
        ("only on the model worker.ckpt", {"model": "blend"}, False, True),
    ],
)
def test_a_file_goes_to_the_model_that_it_is_for(folder, name, settings, is_gate, is_networks):
    settings = Settings(checkpoint=folder / name, **settings)
    assert bool(settings.gate_file) == is_gate
    assert bool(settings.network_file(settings.network)) == is_networks


def test_a_model_worker_needs_no_gate_but_never_passes_over_its_own_file(folder):
    assert not Settings(checkpoint=folder / "missing.safetensors").network_file("tabpfn")
    for name in ("missing", "cut", "neox"):
        assert Settings(checkpoint=folder / f"{name}.safetensors").network_file("sequence")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        *(("missing", each, "no checkpoint at") for each in ({}, BLEND, {"model": "sequence"})),
        *(("cut", each, "is corrupt") for each in ({}, BLEND, {"model": "sequence"})),
        *(("later", each, "has format version 7") for each in (BLEND, {"model": "sequence"})),
        ("foreign", {}, "is not a gate"),
        ("foreign", BLEND, "is not a sequence model"),
        ("gate", {"model": "sequence"}, "is a gate"),
        ("gate", {"model": "tabpfn"}, "is a gate"),
        ("neox", {}, "is a sequence model"),
        ("neox", {"model": "blend"}, "is a sequence model.* not a TabPFN checkpoint"),
    ],
)
def test_a_file_that_cannot_serve_gets_a_message_that_says_why(folder, name, settings, message):
    settings = Settings(checkpoint=folder / f"{name}.safetensors", **settings)
    with pytest.raises(IcslError, match=message):
        local_models(settings)("s", settings)


def test_evaluate_does_not_ignore_a_checkpoint(folder):
    assert "for --model sequence" in error_of("evaluate", "-", "--checkpoint", folder / "neox.bin")
