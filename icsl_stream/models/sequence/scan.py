"""Mamba's selective scan."""

from typing import Any

import torch
from torch import Tensor

BLOCK_TOKENS = 64  # their states fit in the processor's cache


def scan(signal: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """For each token, `state = exp(step * rate) * state + step * signal * write`, and the result
    is `state @ read`.

    `signal`, `step` and the result are [batch, tokens, channels], `write` and `read` are
    [batch, tokens, state], and `rate` is [channels, state].
    """
    if signal.is_cuda:
        from icsl_stream.models.sequence.scan_cuda import fused_scan  # Triton comes with CUDA

        return fused_scan(signal, step, rate, write, read)[0]
    state, results = rate.new_zeros(len(signal), *rate.shape), []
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
    """`states[t] = decays[t] * states[t - 1] + drives[t]`, as one node of the graph."""

    @staticmethod
    def forward(context: Any, decays: Tensor, drives: Tensor, first: Tensor) -> Tensor:
        states, state = drives.clone(), first
        for decay, drive in zip(decays, states, strict=True):
            state = drive.addcmul_(decay, state)
        context.save_for_backward(decays, states, first)
        return states

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decays, states, first = context.saved_tensors
        totals = slopes[0].clone()
        for at in range(len(totals) - 1, 0, -1):
            totals[at - 1].addcmul_(decays[at], totals[at])
        return totals * torch.cat([first[None], states[:-1]]), totals, totals[0] * decays[0]
