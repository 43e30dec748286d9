"""One table's part of a forward pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from icsl_stream.models.sequence.serving.cache import BackboneCache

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
