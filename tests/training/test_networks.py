import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load, load_file, save_file

from harness.processes import error_of, free_port, wait_for
from icsl_stream.errors import IcslError
from icsl_stream.models.networks.sequence.checkpoint import load_network
from icsl_stream.models.networks.tabpfn.network import load_weights
from icsl_stream.models.networks.tabpfn.v2.batched import is_v2
from icsl_stream.training.networks.architectures import SequenceTrainable
from icsl_stream.training.networks.distributed import ProcessGroup
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.recipes import RECIPES, TrainingStage
from icsl_stream.training.networks.run import TrainingRun
from icsl_stream.training.networks.state import METADATA_KEY

JOB = Job("jamba", "tiny", "drift", "tiny", steps=12)
WORDS = JOB.command.split()[1:]


def train(run, interrupt_at=None):
    """Gives the steps that were made. At `interrupt_at`, the user presses Ctrl-C."""
    made = []

    def note(doing, step, steps):
        made.append(step)
        if step == interrupt_at:
            raise KeyboardInterrupt

    try:
        run.train(ProcessGroup(torch.device("cpu")), note)
    except KeyboardInterrupt:
        assert not run.out.exists()
    return made


def losses(run):
    return np.loadtxt(run.curve_file, delimiter=",", skiprows=1, ndmin=2)[:, -1]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = TrainingRun(JOB, tmp_path_factory.mktemp("unbroken") / "model.safetensors")
    train(run)
    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_finished_run_leaves_a_checkpoint_and_its_loss_curve(unbroken):
    assert set(unbroken.out.parent.iterdir()) == {unbroken.out, unbroken.curve_file}
    assert len(losses(unbroken)) == JOB.steps
    config = load_network(unbroken.out).config
    assert (config.arch, config.shuffles_rows, config.trained_rows) == ("jamba", False, 128)


def test_a_killed_run_resumes_to_the_very_same_files(unbroken, out, processes):
    run = TrainingRun(JOB, out)
    flags = "--out", out, "--save-every", 0, "--workers", 1, "--device", "cpu"
    process = processes.start(*WORDS, *flags)
    wait_for(lambda: run.curve_file.exists() and run.curve_file.read_text().count("\n") > 3)
    process.kill()
    process.wait()
    assert train(run)[0] > 3
    assert out.read_bytes() == unbroken.out.read_bytes()
    assert run.curve_file.read_text() == unbroken.curve_file.read_text()


def test_accumulated_updates_with_adamw_resume_too(tmp_path, monkeypatch):
    stages = TrainingStage(0.25, 60, 2, 9, 4), TrainingStage(1, 60, 2, 9, 4, batches=4)
    monkeypatch.setitem(RECIPES, "paper", replace(RECIPES["paper"], stages=stages, peak_rate=0.01))
    job = Job("neox", "tiny", "static", "paper", steps=12)
    whole, broken = (TrainingRun(job, tmp_path / name) for name in ("whole", "broken"))
    train(whole)
    assert train(replace(broken, stop_at=5)) == [1, 2, 3, 4, 5, 6, 7]  # whole updates
    assert b"--stop-at 7" in broken.out.read_bytes()
    assert train(broken) == [8, 9, 10, 11, 12]
    assert broken.out.read_bytes() == whole.out.read_bytes()
    assert losses(whole).max() < 2  # means over an update's batches, not sums


def test_two_processes_under_torchrun_learn_what_one_does(unbroken, out):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    done = subprocess.run(
        [
            *torchrun,
            *address,
            "-m",
            "icsl_stream",
            *WORDS,
            "--device",
            "cpu",
            "--out",
            out,
            "--json",
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["weights"] == str(out)
    assert losses(TrainingRun(JOB, out)) == pytest.approx(losses(unbroken), abs=1e-3)
    torch.testing.assert_close(load_file(out), load_file(unbroken.out), atol=3e-3, rtol=0)


def test_mixed_precision_follows_full_precision_on_a_cpu(out):
    runs = [
        TrainingRun(replace(JOB, arch="mamba", steps=2), out, each) for each in ("auto", "bfloat16")
    ]
    full, mixed = (train(run) and losses(run) for run in runs)
    assert 0 < np.abs(full - mixed).max() < 0.02


def test_tabpfn_is_trained_into_a_file_that_its_loader_takes(tmp_path):
    run = TrainingRun(Job("tabpfn", "tiny", "static", "tiny", steps=2), tmp_path / "tabpfn.ckpt")
    train(run)
    weights = load_weights(run.out)
    assert is_v2(weights)
    assert all(w.any() for w in weights.model.blocks[0].parameters())  # some start at zero


def test_a_saved_run_that_cannot_be_resumed_is_refused_and_kept(out):
    run = TrainingRun(JOB, out, save_every_s=0)
    train(run, interrupt_at=1)
    saved = run.state_file.read_bytes()
    with pytest.raises(IcslError, match=f"unfinished `{JOB.command}`"):
        train(TrainingRun(replace(JOB, seed=1), out))
    assert run.state_file.read_bytes() == saved

    save_file(load(saved), run.state_file, {METADATA_KEY: '{"version": 2}'})
    with pytest.raises(IcslError, match="format version 2"):
        train(run)
    run.state_file.write_bytes(saved[:-9])
    with pytest.raises(IcslError, match="is corrupt"):
        train(run)


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_last_save(out, monkeypatch):
    run, loss = TrainingRun(replace(JOB, steps=3), out, save_every_s=0), SequenceTrainable.forward
    train(run, interrupt_at=2)
    with monkeypatch.context() as patch:
        patch.setattr(SequenceTrainable, "forward", lambda *given: loss(*given) * torch.nan)
        with pytest.raises(IcslError, match="no longer finite at step 3"):
            train(run)
    assert train(run) == [3]


def test_bad_requests_are_refused_before_training(tmp_path):
    assert "--steps does not apply to --arch gate" in error_of("train", "--steps", 5)
    assert "--epochs does not apply" in error_of("train", "--arch", "neox", "--epochs", 5)
    assert "must end in .ckpt" in error_of("train", "--arch", "tabpfn", "--out", "a.safetensors")
    with pytest.raises(IcslError, match="no size '5m': use 6m, 42m, small, tiny"):
        replace(JOB, arch="mamba", size="5m")
    with pytest.raises(IcslError, match="cannot write"):
        train(TrainingRun(JOB, tmp_path / "absent/model.safetensors"), interrupt_at=1)
    with pytest.raises(IcslError, match="among 3 processes"):
        TrainingRun(JOB, tmp_path / "model").train(ProcessGroup(torch.device("cpu"), size=3), print)
