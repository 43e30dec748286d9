"""Attention over the pieces of a pass, each within its own cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from icsl_stream.models.networks.sequence.inference.passes import Piece

SPARE_ROOM = 1 / 3  # so that most labels cost no copy of the cache
FEW_TOKENS = 64  # with so few, CUDA's fused attention leaves most of the device idle


def attend(
    layer: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    _mask: None,
    *,
    pieces: Sequence[Piece],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """As transformers calls it: from [members, heads, tokens, size] to [members, tokens, ...]."""
    new, attended = torch.stack([keys, values]), []
    for piece in pieces:
        mask = piece.mask
        slots = piece.slots.stop if mask is None else mask.shape[1]
        buffer = _with_room(piece, layer, new, slots)
        buffer[:, :, :, piece.slots] = new[:, :, :, piece.span]
        asked, (keys, values) = queries[:, :, piece.span], buffer[:, :, :, :slots].unbind()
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


def _with_room(piece: Piece, layer: nn.Module, like: Tensor, slots: int) -> Tensor:
    buffers, length = piece.before.buffers, piece.before.length
    old = buffers.get(layer)
    if old is None or old.shape[3] < slots:
        # Zeros, since a masked slot's value is still multiplied by its weight of 0.
        new = like.new_zeros(*like.shape[:3], int(slots * (1 + SPARE_ROOM)), like.shape[4])
        if old is not None:
            new[:, :, :, :length] = old[:, :, :, :length]
        buffers[layer] = new
    return buffers[layer]
