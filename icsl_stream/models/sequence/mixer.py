"""A Mamba layer over a whole sequence. Without the compiled mamba-ssm, transformers' own is too
slow to train."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu, softplus

from icsl_stream.models.sequence.scan import scan


def mix(mixer: Any, hidden_states: Tensor, cache_params: object = None, **others: Any) -> Tensor:
    """Stands in for the `forward` of Mamba's mixer or Jamba's, which still serves their caches."""
    if cache_params is not None:
        return type(mixer).forward(mixer, hidden_states, cache_params, **others)
    signal, gate = mixer.in_proj(hidden_states).chunk(2, -1)
    signal = pad(signal.mT, (mixer.conv_kernel_size - 1, 0))
    conv = mixer.conv1d
    signal = silu(torch.conv1d(signal, conv.weight, conv.bias, groups=conv.groups)).mT.contiguous()
    step, write, read = mixer.x_proj(signal).split(
        [mixer.time_step_rank, mixer.ssm_state_size, mixer.ssm_state_size], -1
    )
    if hasattr(mixer, "dt_layernorm"):  # Jamba's
        step = mixer.dt_layernorm(step)
        write, read = mixer.b_layernorm(write), mixer.c_layernorm(read)
    scanned = scan(signal, softplus(mixer.dt_proj(step)), -mixer.A_log.exp(), write, read)
    return mixer.out_proj(torch.addcmul(scanned, signal, mixer.D.to(signal.dtype)) * silu(gate))
