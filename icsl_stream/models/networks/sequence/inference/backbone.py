"""Runs the rows and queries of many tables through a network, side by side in one pass."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from icsl_stream.models.networks.sequence.inference.attention import attend
from icsl_stream.models.networks.sequence.inference.passes import BackboneCache, Piece, Reading
from icsl_stream.models.networks.sequence.inference.state_space import mix
from icsl_stream.models.networks.sequence.network import SequenceNetwork, mixers

ATTENTION = "icsl_pieces"
CPU_PASS_TOKENS = 512
GPU_PASS_TOKENS = 16_384


class BatchedBackbone:
    """It takes over the network's attention and state-space layers. All else is the backbone's."""

    def __init__(self, network: SequenceNetwork, device: str) -> None:
        from transformers import AttentionInterface  # an extra, which the network has found

        self._network, self._device = network.to(device), device
        self._pieces: list[Piece] = []  # of the running pass
        AttentionInterface.register(ATTENTION, attend)
        cast(Any, network.backbone).config._attn_implementation = ATTENTION
        for mixer in mixers(network.backbone):
            mixer.forward = partial(mix, mixer, self._pieces)

    @torch.inference_mode()
    def read(self, readings: Sequence[Reading]) -> list[tuple[BackboneCache, Tensor]]:
        """For each, the extended cache and the logits: [members, asked, classes]. It does not wait
        for the device."""
        budget = CPU_PASS_TOKENS if self._device == "cpu" else GPU_PASS_TOKENS
        passes: list[list[Reading]] = []
        for reading in readings:
            if not passes or sum(each.tokens for each in passes[-1]) + reading.tokens > budget:
                passes.append([])
            passes[-1].append(reading)
        try:
            return [result for each in passes for result in self._run(each)]
        finally:
            self._pieces.clear()

    def _run(self, readings: list[Reading]) -> list[tuple[BackboneCache, Tensor]]:
        self._pieces.clear()
        positions, asked, start = [], [], 0
        for each in readings:
            before, offsets = each.cache, each.offsets()
            after = BackboneCache(before.length + 2 * each.rows, before.buffers)
            span = slice(start, start + each.tokens)
            self._pieces.append(Piece(before, after, span, self._upload(offsets), 2 * each.follows))
            positions.append(before.length + offsets)
            asked.append(start + each.asked_tokens())
            start = span.stop
        hidden = self._network.backbone(
            inputs_embeds=self._embed(readings),
            position_ids=self._upload(np.concatenate(positions))[None],
            use_cache=False,
            pieces=self._pieces,
        ).last_hidden_state
        chosen = hidden.take_along_dim(self._upload(np.hstack(asked))[:, :, None], 1)
        logits = self._network.head(chosen).split([each.shape[1] for each in asked], 1)
        return [(piece.after, own) for piece, own in zip(self._pieces, logits, strict=True)]

    def _embed(self, readings: list[Reading]) -> Tensor:
        x = np.concatenate([each.x for each in readings], 1)
        y = np.concatenate([each.labels() for each in readings], 1)
        kept = np.flatnonzero(np.concatenate([each.is_token() for each in readings]))
        return self._network.tokens(self._upload(x), self._upload(y))[:, self._upload(kept)]

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)
