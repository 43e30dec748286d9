"""What a backbone keeps of the tokens that it has read, for all members of an ensemble."""

from dataclasses import dataclass, field

from torch import Tensor, nn


@dataclass(frozen=True)
class BackboneCache:
    """Reading on gives a new cache, and leaves this one valid.

    They share their attention buffers, of which only the first `length` tokens count. So reading
    on from an older cache spoils the newer ones.
    """

    length: int = 0
    # By attention layer: [keys and values, members, heads, room for tokens, head size].
    buffers: dict[nn.Module, Tensor] = field(default_factory=dict)
    # By state-space layer: its convolution's last inputs, and its state.
    windows: dict[nn.Module, Tensor] = field(default_factory=dict)
    states: dict[nn.Module, Tensor] = field(default_factory=dict)
