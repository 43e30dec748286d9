"""A fast Mamba layer for training, over a whole sequence, with its selective scan.

Without the compiled package mamba-ssm, the layer in transformers is too slow to train. In the usual
notation of a state-space model, `signal` is x, `step` is Δ, `rate` is A, `write` is B and `read` is
C.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu, softplus

BLOCK_TOKENS = 64  # their states fit in the processor's cache


def scan(signal: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """For each token, `state = exp(step * rate) * state + step * signal * write`, and the result
    is `state @ read`.

    `signal`, `step` and the result are [batch, tokens, channels], `write` and `read` are
    [batch, tokens, state], and `rate` is [channels, state].
    """
    if signal.is_cuda:
        # It needs Triton, which only a CUDA build of torch brings.
        from icsl_stream.models.networks.sequence.scan_cuda import fused_scan

        return fused_scan(signal, step, rate, write, read)[0]
    state = rate.new_zeros(len(signal), *rate.shape)
    results = []
    by_token = (part.transpose(0, 1).to(rate.dtype) for part in (signal, step, write, read))
    for signals, steps, writes, reads in zip(
        *(part.split(BLOCK_TOKENS) for part in by_token), strict=True
    ):
        decays = (steps[..., None] * rate).exp()
        states = _Recurrence.apply(decays, (steps * signals)[..., None] * writes[:, :, None], state)
        results.append((states * reads[:, :, None]).sum(-1))
        state = states[-1]
    return torch.cat(results).transpose(0, 1).to(signal.dtype)


class _Recurrence(torch.autograd.Function):
    """`states[t] = decays[t] * states[t - 1] + drives[t]`, as one node of the autograd graph."""

    @staticmethod
    def forward(context: Any, decays: Tensor, drives: Tensor, first: Tensor) -> Tensor:
        states = drives.clone()
        state = first
        for decay, drive in zip(decays, states, strict=True):
            state = drive.addcmul_(decay, state)
        context.save_for_backward(decays, states, first)
        return states

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decays, states, first = context.saved_tensors
        totals = gradients[0].clone()
        for at in range(len(totals) - 1, 0, -1):
            totals[at - 1].addcmul_(decays[at], totals[at])
        return totals * torch.cat([first[None], states[:-1]]), totals, totals[0] * decays[0]


@cache
def fast_mixer_class(kind: type) -> type:
    """A subclass of Mamba's or Jamba's mixer whose `forward` is `_mix`.

    It is one class for all layers, so that torch.compile traces it only once.
    """
    return type(kind.__name__, (kind,), {"forward": _mix, "library_forward": vars(kind)["forward"]})


def _mix(mixer: Any, hidden_states: Tensor, cache_params: object = None, **others: Any) -> Tensor:
    """The mixer's forward pass, from and to [batch, tokens, width]."""
    if cache_params is not None:
        return mixer.library_forward(hidden_states, cache_params, **others)
    signal, gate = mixer.in_proj(hidden_states).chunk(2, -1)
    taps = mixer.conv1d.weight[:, 0].T
    tokens = signal.shape[1]
    history = pad(signal, (0, 0, len(taps) - 1, 0))
    lagged = (history[:, lag : lag + tokens] * tap for lag, tap in enumerate(taps.unbind()))
    signal = silu(sum(lagged, mixer.conv1d.bias)).to(gate.dtype)
    step, write, read = mixer.x_proj(signal).split(
        [mixer.time_step_rank, mixer.ssm_state_size, mixer.ssm_state_size], -1
    )
    if hasattr(mixer, "dt_layernorm"):  # Jamba's
        step = mixer.dt_layernorm(step)
        write = mixer.b_layernorm(write)
        read = mixer.c_layernorm(read)
    scanned = scan(signal, softplus(mixer.dt_proj(step)), -mixer.A_log.exp(), write, read)
    return mixer.out_proj(torch.addcmul(scanned, signal, mixer.D.to(signal.dtype)) * silu(gate))
