import json
from dataclasses import replace
from inspect import signature

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness.processes import error_of, icsl
from icsl_stream.cli.train import train
from icsl_stream.errors import IcslError
from icsl_stream.models.builtin.gate import (
    METADATA_KEY,
    SHIPPED,
    layers_of,
    load_gate,
    weigh,
)
from icsl_stream.training.gate.dataset import Evidence, rehearse
from icsl_stream.training.gate.train import gate_with, ridge_blend, scores
from icsl_stream.training.priors.streams import draw_stream


def test_training_repeats_exactly_and_its_weights_can_be_used(tmp_path):
    first, again = tmp_path / "first.safetensors", tmp_path / "again.safetensors"
    result = json.loads(
        icsl("train", "--streams", 6, "--epochs", 5, "--out", first, "--json").stdout
    )
    icsl("train", "--streams", 6, "--epochs", 5, "--out", again)
    assert first.read_bytes() == again.read_bytes()
    assert set(result["held_out"]) == {"gate", "ridge blend"}

    rows = tmp_path / "rows.csv"
    rows.write_text("x,label\n" + "".join(f"{n * 7 % 11},{n * 7 % 11 > 4}\n" for n in range(400)))
    own, shipped = (
        json.loads(icsl("evaluate", rows, "--json", *flags).stdout)
        for flags in (["--checkpoint", first], [])
    )
    assert own["accuracy"] > 0.95
    assert own["log_loss"] != shipped["log_loss"]


def test_an_output_that_cannot_be_written_is_refused_before_training(tmp_path):
    assert "cannot write" in error_of("train", "--out", tmp_path / "absent/gate.safetensors")
    assert "must end in .safetensors" in error_of("train", "--out", tmp_path / "gate.pt")


def test_the_shipped_weights_are_small_and_name_the_default_command():
    defaults = {name: each.default for name, each in signature(train).parameters.items()}
    command = "icsl train --streams {streams} --epochs {epochs} --seed {seed}".format(**defaults)
    with safe_open(SHIPPED, "numpy") as file:
        assert file.metadata() == {METADATA_KEY: f"1: {command}"}
    assert SHIPPED.stat().st_size < 2e6


@pytest.mark.parametrize("delay", [0, 100])
def test_the_shipped_gate_beats_the_ridge_blend_on_new_streams(delay):
    lessons = []
    for number in range(25):
        stream = draw_stream(np.random.default_rng([99, number]), longest=3000)
        lessons += rehearse(replace(stream, label_after=np.arange(len(stream.y)) + delay))
    gate, ridge = scores(gate_with(load_file(SHIPPED)), lessons), scores(ridge_blend, lessons)
    assert gate["accuracy"] > ridge["accuracy"]
    assert gate["log_loss"] < 0.95 * ridge["log_loss"]


@pytest.mark.parametrize("classes", [1, 2, 9])
def test_the_gate_that_serves_is_the_one_that_was_trained(classes):
    gate, random = load_gate(SHIPPED), np.random.default_rng(classes)
    of_class = random.normal(0, 0.3, (1, classes, len(gate.of_class))).astype("f")
    of_event = random.normal(0, 0.3, (1, len(gate.of_event))).astype("f")
    served = np.zeros(classes)
    weigh(gate, layers_of(gate, classes), of_class[0], of_event[0], served)
    (trained,) = gate_with(load_file(SHIPPED))(Evidence(of_class, of_event))
    assert served == pytest.approx(trained, rel=1e-3)


def test_weights_that_are_not_a_usable_gate_are_refused(tmp_path):
    path, weights = tmp_path / "gate.safetensors", load_file(SHIPPED)
    for tensors, metadata, cause in [
        (weights, None, "not a gate"),
        (weights, {METADATA_KEY: "2: later"}, "format version 2"),
        (weights | {"out": weights["out"] * np.nan}, {METADATA_KEY: "1"}, "damaged"),
        (weights | {"class": weights["class"][1:]}, {METADATA_KEY: "1"}, "damaged"),
    ]:
        save_file(tensors, path, metadata)
        with pytest.raises(IcslError, match=cause):
            load_gate(path)
    path.write_bytes(SHIPPED.read_bytes()[:-9])
    with pytest.raises(IcslError, match="cannot read"):
        load_gate(path)
