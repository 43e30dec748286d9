"""A table's cache, and the description of its part in a forward pass that many tables share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class BackboneCache:
    """What the backbone remembers of the tokens that it has read for one table.

    Reading more tokens gives a new cache, and leaves this one valid. Both share their attention
    buffers, of which only the first `length` tokens count. So extending an older cache invalidates
    the newer ones.
    """

    length: int = 0
    # By attention layer: [keys and values, members, heads, room for tokens, head size].
    buffers: dict[nn.Module, Tensor] = field(default_factory=dict)
    # By state-space layer: its convolution's last inputs, and its state.
    windows: dict[nn.Module, Tensor] = field(default_factory=dict)
    states: dict[nn.Module, Tensor] = field(default_factory=dict)


MASK_ALIGNMENT = 16  # CUDA's attention would pad any other mask, in every layer


@dataclass(frozen=True, eq=False)
class Segment:
    """One table's tokens within a shared forward pass, as the layers see them.

    First come the tokens that extend the cache, and then the branches. Each branch is a query that
    sees some of the extending tokens, and that no other token sees.
    """

    before: BackboneCache
    after: BackboneCache  # the layers fill it in
    span: slice  # among the tokens of the pass
    offsets: Tensor  # for each token, how many of the extending ones it follows
    branch_offsets: np.ndarray  # the end of `offsets`, on the host; it never falls

    @property
    def extent(self) -> int:
        """The number of tokens that extend the cache."""
        return self.after.length - self.before.length

    @cached_property
    def slots(self) -> slice:
        """The tokens' positions in the attention buffers. Later tokens overwrite the branches."""
        return slice(self.before.length, self.before.length + len(self.offsets))

    @cached_property
    def mask(self) -> Tensor | None:
        """The additive attention mask [tokens, slots], or None for the plain causal one."""
        if not self.before.length and not len(self.branch_offsets):
            return None
        start = self.slots.start
        stop = self.slots.stop
        slots = torch.arange(stop + -stop % MASK_ALIGNMENT, device=self.offsets.device)
        mask = torch.where(slots < start + self.offsets[:, None], 0, -torch.inf)
        mask.diagonal(start).zero_()  # each sees itself
        return mask


@dataclass(frozen=True, eq=False)
class PassInput:
    """One table's input to a forward pass.

    It has labelled rows, which extend the cache with two tokens each, and then branches, which are
    queries of one token each.
    """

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
        """The token that holds the features of each row or branch in `asked`."""
        return self.asked + np.minimum(self.asked, self.rows)

    def labels(self) -> np.ndarray:
        """`y` with a dummy label for each branch, so that all can be embedded alike."""
        return np.hstack([self.y, np.zeros((len(self.y), len(self.follows)), int)])

    def is_token(self) -> np.ndarray:
        """A mask over the embedded features and labels that leaves out the dummy labels."""
        return np.append(np.ones(2 * self.rows, bool), np.tile([True, False], len(self.follows)))
