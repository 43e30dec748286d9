"""The gradient descent loop that trains both the built-in model's gate and the networks."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer


def descend(
    optimisers: Sequence[Optimizer], updates: Iterable[Iterable[Tensor]]
) -> Iterator[Tensor]:
    """Makes one update for each group of losses, and yields the group's sum after it.

    The gradients of a group accumulate, and are clipped to a norm of 1.
    """
    weights = [w for each in optimisers for group in each.param_groups for w in group["params"]]
    for losses in updates:
        for optimiser in optimisers:
            optimiser.zero_grad()
        parts = []
        for loss in losses:
            loss.backward()
            parts.append(loss.detach())
        torch.nn.utils.clip_grad_norm_(weights, 1)
        for optimiser in optimisers:
            optimiser.step()
        yield torch.stack(parts).sum()
