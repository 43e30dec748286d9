"""A Mamba layer over a whole sequence. Without the compiled mamba-ssm, transformers' own is too
slow to train."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu, softplus

from icsl_stream.models.sequence.scan import scan


@cache
def quickened(kind: type) -> type:
    """Mamba's mixer or Jamba's, with `_mix`. As a class, torch.compile reads it only once."""
    return type(kind.__name__, (kind,), {"forward": _mix, "library_forward": vars(kind)["forward"]})


def _mix(mixer: Any, hidden_states: Tensor, cache_params: object = None, **others: Any) -> Tensor:
    if cache_params is not None:
        return mixer.library_forward(hidden_states, cache_params, **others)
    signal, gate = mixer.in_proj(hidden_states).chunk(2, -1)
    taps, tokens = mixer.conv1d.weight[:, 0].T, signal.shape[1]
    history = pad(signal, (0, 0, len(taps) - 1, 0))
    lagged = (history[:, lag : lag + tokens] * tap for lag, tap in enumerate(taps.unbind()))
    signal = silu(sum(lagged, mixer.conv1d.bias)).to(gate.dtype)
    step, write, read = mixer.x_proj(signal).split(
        [mixer.time_step_rank, mixer.ssm_state_size, mixer.ssm_state_size], -1
    )
    if hasattr(mixer, "dt_layernorm"):  # Jamba's
        step = mixer.dt_layernorm(step)
        write, read = mixer.b_layernorm(write), mixer.c_layernorm(read)
    scanned = scan(signal, softplus(mixer.dt_proj(step)), -mixer.A_log.exp(), write, read)
    return mixer.out_proj(torch.addcmul(scanned, signal, mixer.D.to(signal.dtype)) * silu(gate))
