"""Attention for a forward pass that many tables share, in which each attends to its own cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from icsl_stream.models.networks.sequence.inference.passes import Segment

SPARE_ROOM = 1 / 3  # of a new buffer, so that most labels need no copy of the cache
FEW_TOKENS = 64  # with so few, CUDA's fused attention leaves most of the device idle


def attend(
    layer: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    _mask: None,
    *,
    segments: Sequence[Segment],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """An attention function for transformers' `AttentionInterface`.

    The inputs are [members, heads, tokens, head size], and the result is [members, tokens, heads,
    head size].
    """
    new = torch.stack([keys, values])
    attended = []
    for segment in segments:
        mask = segment.mask
        slots = segment.slots.stop if mask is None else mask.shape[1]
        buffer = _with_room(segment, layer, new, slots)
        buffer[:, :, :, segment.slots] = new[:, :, :, segment.span]
        asked = queries[:, :, segment.span]
        keys, values = buffer[:, :, :, :slots].unbind()
        attended.append(_attention(asked, keys, values, mask, scaling))
    return torch.cat(attended, 2).transpose(1, 2), None


def _attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    if mask is None or not mask.is_cuda or len(mask) > FEW_TOKENS:
        is_causal = mask is None
        return scaled_dot_product_attention(queries, keys, values, mask, 0, is_causal, scale=scale)
    scores = torch.baddbmm(mask, queries.flatten(0, 1), keys.flatten(0, 1).mT, alpha=scale)
    return scores.softmax(2).bmm(values.flatten(0, 1)).view(queries.shape)


def _with_room(segment: Segment, layer: nn.Module, like: Tensor, slots: int) -> Tensor:
    """The layer's buffer of keys and values, enlarged if it has fewer than `slots` slots."""
    buffers = segment.before.buffers
    length = segment.before.length
    old = buffers.get(layer)
    if old is None or old.shape[3] < slots:
        # Zeros, since a masked slot's value is still multiplied by its weight of 0.
        new = like.new_zeros(*like.shape[:3], int(slots * (1 + SPARE_ROOM)), like.shape[4])
        if old is not None:
            new[:, :, :, :length] = old[:, :, :, :length]
        buffers[layer] = new
    return buffers[layer]
