import json
import sys

import pytest
import torch
from safetensors.torch import load, save_file

from icsl_stream.errors import IcslError
from icsl_stream.models.builtin import gate
from icsl_stream.models.networks.sequence.checkpoint import load_network, to_bytes
from icsl_stream.models.networks.sequence.config import PAPER_PRESETS, PRESETS
from icsl_stream.models.networks.sequence.network import SequenceNetwork, mixers
from icsl_stream.settings.weights import SEQUENCE_KEY

ARCHS = ["neox", "mamba", "jamba"]
TABLE_1 = {  # millions of parameters, layers, width
    "neox-5m": (5.0, 6, 256),
    "neox-19m": (18.9, 6, 512),
    "neox-39m": (39.0, 12, 512),
    "mamba-6m": (5.6, 12, 256),
    "mamba-42m": (41.8, 24, 512),
    "jamba-5m": (4.9, 4, 256),
    "jamba-36m": (36.4, 10, 512),
}


def tiny(arch):
    torch.manual_seed(0)
    return SequenceNetwork(PRESETS[f"{arch}-tiny"])


def table(rows):
    return torch.randn(2, rows, 100), torch.randint(10, (2, rows))


def test_the_presets_have_the_sizes_of_table_1():
    sizes, attention = {}, {}
    for name, config in PAPER_PRESETS.items():
        with torch.device("meta"):
            network = SequenceNetwork(config)
        millions = round(sum(w.numel() for w in network.parameters()) / 1e6, 1)
        sizes[name] = (millions, len(network.backbone.layers), config.width)
        attention[name] = config.layers - len(mixers(network.backbone))
    assert sizes == TABLE_1
    assert (attention["jamba-5m"], attention["jamba-36m"]) == (1, 2)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_row_sees_earlier_labels_but_neither_its_own_nor_later_rows(arch):
    network, (x, y) = tiny(arch), table(12)
    other_x, other_y = x.clone(), y.clone()
    other_x[:, 7:], other_y[:, 6:] = 0, (y[:, 6:] + 1) % 10
    assert torch.equal(network(x, y)[:, :7], network(other_x, other_y)[:, :7])
    assert not torch.allclose(network(x, y)[:, 7], network(x, other_y)[:, 7])


@pytest.mark.parametrize("arch", ["mamba", "jamba"])
def test_the_quick_scan_gives_the_librarys_answers_and_gradients(arch):
    ours, theirs, (x, y) = tiny(arch), tiny(arch), table(75)
    for mixer in mixers(theirs.backbone):
        mixer.forward = mixer.library_forward
    torch.testing.assert_close(ours(x, y), theirs(x, y))
    for network in (ours, theirs):
        network(x, y).square().sum().backward()
    for mine, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert (mine.grad - expected.grad).norm() <= 1e-4 * expected.grad.norm()


@pytest.mark.parametrize("arch", ARCHS)
def test_a_saved_network_gives_the_same_answers(arch, tmp_path):
    network, path, (x, y) = tiny(arch), tmp_path / "model.safetensors", table(20)
    path.write_bytes(to_bytes(network))
    loaded = load_network(path)
    assert loaded.config == network.config
    torch.testing.assert_close(loaded(x, y), network(x, y), atol=2e-3, rtol=0)


def test_each_kind_of_unusable_checkpoint_gets_its_own_message(tmp_path):
    path, whole = tmp_path / "model.safetensors", to_bytes(tiny("neox"))
    weights, config = load(whole), PRESETS["neox-tiny"].model_dump()

    def refusal(file=path):
        with pytest.raises(IcslError) as error:
            load_network(file)
        return str(error.value)

    def header(version=1, **changes):
        return {SEQUENCE_KEY: json.dumps({"version": version, "config": config | changes})}

    assert "no checkpoint at" in refusal()
    assert "is a gate" in refusal(gate.SHIPPED)
    for content in (whole[:-9], b"", b"text" * 9):
        path.write_bytes(content)
        assert "is corrupt: it is cut short" in refusal()
    for tensors, metadata, cause in [
        (weights, None, "is not a sequence model"),
        (weights, header(version=2, novelty=1), "format version 2"),
        (weights, {SEQUENCE_KEY: "[]"}, "config is not valid"),
        (weights, header(layers=10**9), "config is not valid"),
        (weights, header(heads=3), "config is not valid"),
        (weights, header(layers=64, width=4096, mlp_width=16_384), "misshapen"),  # 50 GB
        (weights | {"head.2.bias": torch.full((10,), torch.nan)}, header(), "not finite"),
    ]:
        save_file(tensors, path, metadata)
        assert cause in refusal()


def test_without_transformers_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(IcslError, match=r"\.\[sequence\]"):
        tiny("neox")
