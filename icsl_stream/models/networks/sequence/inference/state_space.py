"""A Mamba layer for a forward pass that many tables share, in which each has its own state.

The names of the scan's terms are those of `sequence/mamba.py`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from icsl_stream.models.networks.sequence.inference.passes import Segment

CPU_BLOCK_TOKENS = 16  # their states stay in the processor's cache
GPU_BLOCK_TOKENS = 2048


def mix(mixer: Any, segments: Sequence[Segment], hidden_states: Tensor, **_: Any) -> Tensor:
    """Replaces the `forward` of Mamba's or Jamba's mixer, whose own caches cannot branch.

    `hidden_states` and the result are [members, tokens, width].
    """
    signal, gate = mixer.in_proj(hidden_states).chunk(2, -1)
    signal = silu(torch.cat([_convolved(mixer, p, signal[:, p.span]) for p in segments], 1))
    sizes = [mixer.time_step_rank, mixer.ssm_state_size, mixer.ssm_state_size]
    step, write, read = mixer.x_proj(signal).split(sizes, -1)
    if hasattr(mixer, "dt_layernorm"):  # Jamba's
        step = mixer.dt_layernorm(step)
        write = mixer.b_layernorm(write)
        read = mixer.c_layernorm(read)
    step = softplus(mixer.dt_proj(step))
    rate = -mixer.A_log.exp().T.contiguous()
    # [tokens, members, state, channels], or 1 for what they do not vary by
    parts = step[:, :, None], (step * signal)[:, :, None], write[..., None], read[..., None]
    by_token = [part.transpose(0, 1) for part in parts]
    scanned = [_scanned(mixer, p, rate, *(part[p.span] for part in by_token)) for p in segments]
    return mixer.out_proj(torch.cat(scanned).transpose(0, 1).addcmul(signal, mixer.D) * silu(gate))


def _convolved(mixer: Any, segment: Segment, signal: Tensor) -> Tensor:
    """The causal convolution of one table's `signal` [members, tokens, channels]."""
    *earlier, own = mixer.conv1d.weight[:, 0].T
    window = segment.before.windows.get(mixer)
    if window is None:
        window = signal.new_zeros(len(signal), len(earlier), signal.shape[2])
    history = torch.cat([window, signal[:, : segment.extent]], 1)
    segment.after.windows[mixer] = history[:, segment.extent :].clone()
    total = mixer.conv1d.bias
    for lag, weight in enumerate(earlier):
        total = total.addcmul(history[:, lag : lag + segment.extent + 1], weight)
    return total[:, segment.offsets].addcmul_(signal, own)


def _scanned(
    mixer: Any,
    segment: Segment,
    rate: Tensor,
    step: Tensor,
    drive: Tensor,
    write: Tensor,
    read: Tensor,
) -> Tensor:
    """The selective scan of one table from its cached state, as [tokens, members, channels]."""

    def changes(tokens: slice) -> tuple[Tensor, Tensor]:
        return (step[tokens] * rate).exp_(), drive[tokens] * write[tokens]

    state = segment.before.states.get(mixer)
    if state is None:
        state = rate.new_zeros(step.shape[1], *rate.shape)
    results = step.new_empty(step[:, :, 0].shape)
    extent = segment.extent
    block = GPU_BLOCK_TOKENS if step.is_cuda else CPU_BLOCK_TOKENS
    for start in range(0, extent + 1, block):
        passed = [state[None]]
        if start < extent:
            tokens = slice(start, min(start + block, extent))
            decays, states = changes(tokens)
            states[0].addcmul_(decays[0], state)
            _accumulate(decays, states)
            results[tokens] = (states * read[tokens]).sum(2)
            state = states[-1]
            passed.append(states)
        branches = slice(*extent + segment.branch_offsets.searchsorted([start, start + block]))
        if branches.start < branches.stop:
            decays, states = changes(branches)
            states.addcmul_(decays, torch.cat(passed)[segment.offsets[branches] - start])
            results[branches] = (states * read[branches]).sum(2)
    segment.after.states[mixer] = state.clone()  # a view would keep its block alive
    return results


def _accumulate(decays: Tensor, states: Tensor) -> None:
    """`states[t] += decays[t] * states[t - 1]` for each `t` in turn, in logarithmic depth.

    >>> states = torch.ones(5)
    >>> _accumulate(torch.full([5], 2), states), states.tolist()
    (None, [1.0, 3.0, 7.0, 15.0, 31.0])
    """
    if len(states) > 1:
        odd = states[1::2]
        odd_decays = decays[1::2]
        odd.addcmul_(odd_decays, states[:-1:2])
        _accumulate(odd_decays * decays[:-1:2], odd)
        states[2::2].addcmul_(decays[2::2], states[1:-1:2])
