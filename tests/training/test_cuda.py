"""These need a GPU."""

import pytest
import torch

from icsl_stream.models.networks.sequence.checkpoint import load_network
from icsl_stream.models.networks.sequence.mamba import scan
from icsl_stream.training.networks.distributed import ProcessGroup
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.run import TrainingRun

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize(("tokens", "size"), [(1, 4), (75, 8), (300, 16)])
def test_the_fused_scan_gives_the_plain_ones_answers_and_gradients(tokens, size):
    torch.manual_seed(0)
    signal, slope = torch.randn(2, 3, tokens, 48)
    write, read = torch.randn(2, 3, tokens, size)
    given = signal, 0.2 * torch.rand_like(signal), -3 * torch.rand(48, size), write, read

    def outcome(device):
        inputs = [part.to(device).requires_grad_() for part in given]
        result = scan(*inputs)
        return [result, *torch.autograd.grad(result, inputs, slope.to(device))]

    for fused, plain in zip(outcome("cuda"), outcome("cpu"), strict=True):
        torch.testing.assert_close(fused.cpu(), plain, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("arch", ["neox", "mamba", "jamba"])
def test_mixed_precision_follows_full_precision(arch, tmp_path):
    job, out = Job(arch, "tiny", "drift", "tiny", steps=8), tmp_path / "model.safetensors"
    full, mixed = (
        TrainingRun(job, out, precision).train(ProcessGroup(torch.device("cuda")), lambda *_: None)
        for precision in ("float32", "auto")
    )
    assert 0 < abs(mixed - full) < 0.02
    assert load_network(out).config.arch == arch
