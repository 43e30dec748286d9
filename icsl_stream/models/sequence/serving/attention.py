"""Attention over the pieces of a pass, each within its own cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attention

from icsl_stream.models.sequence.serving.piece import Piece

SPARE_ROOM = 1 / 3  # so that most labels cost no copy of the cache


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
        attended.append(attention(asked, keys, values, mask, is_causal=mask is None, scale=scaling))
    return torch.cat(attended, 2).transpose(1, 2), None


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
