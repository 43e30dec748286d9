"""A table's cache, and its part in a forward pass that many tables share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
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


MASK_ALIGNMENT = 16  # CUDA's attention would pad any other mask, in every layer


@dataclass(frozen=True, eq=False)
class Piece:
    """First the tokens that extend the cache, and then branches: queries, which each follow some
    of those tokens and which no other token sees."""

    before: BackboneCache
    after: BackboneCache  # the layers fill it in
    span: slice  # among the tokens of the pass
    offsets: Tensor  # for each token, how many of the extending ones it follows
    branch_offsets: np.ndarray  # the end of `offsets`, on the host; it never falls

    @property
    def extent(self) -> int:
        return self.after.length - self.before.length

    @cached_property
    def slots(self) -> slice:
        """In the attention buffers. The next tokens overwrite the branches."""
        return slice(self.before.length, self.before.length + len(self.offsets))

    @cached_property
    def mask(self) -> Tensor | None:
        """To add to the attention scores, [tokens, slots]. None stands for the causal one."""
        if not self.before.length and not len(self.branch_offsets):
            return None
        start, stop = self.slots.start, self.slots.stop
        slots = torch.arange(stop + -stop % MASK_ALIGNMENT, device=self.offsets.device)
        mask = torch.where(slots < start + self.offsets[:, None], 0, -torch.inf)
        mask.diagonal(start).zero_()  # each sees itself
        return mask


@dataclass(frozen=True, eq=False)
class Reading:
    """Labelled rows that extend a cache, with two tokens each. Then branches, with one: rows that
    are only asked about."""

    cache: BackboneCache
    x: np.ndarray  # [members, rows and branches, inputs]
    y: np.ndarray  # [members, rows]
    follows: np.ndarray  # for each branch, how many of the rows it sees; it never falls
    asked: np.ndarray  # [members, any]: the places in `x` to give logits for

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @property
    def tokens(self) -> int:
        return 2 * self.rows + len(self.follows)

    def offsets(self) -> np.ndarray:
        """For each token, how many of the rows' tokens it follows."""
        return np.append(np.arange(2 * self.rows), 2 * self.follows)

    def asked_tokens(self) -> np.ndarray:
        return self.asked + np.minimum(self.asked, self.rows)

    def labels(self) -> np.ndarray:
        """Branches get a blank one, so that all can be embedded alike."""
        return np.hstack([self.y, np.zeros((len(self.y), len(self.follows)), int)])

    def is_token(self) -> np.ndarray:
        """For the features and the label of each place in turn: all but the blank labels."""
        return np.append(np.ones(2 * self.rows, bool), np.tile([True, False], len(self.follows)))
