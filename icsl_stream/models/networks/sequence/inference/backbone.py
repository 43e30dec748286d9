"""Runs the rows and queries of many tables through a network, side by side in one pass."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from icsl_stream.models.networks.sequence.inference.attention import attend
from icsl_stream.models.networks.sequence.inference.passes import BackboneCache, PassInput, Segment
from icsl_stream.models.networks.sequence.inference.state_space import mix
from icsl_stream.models.networks.sequence.network import SequenceNetwork, mixers

ATTENTION = "icsl_pieces"
CPU_PASS_TOKENS = 512
GPU_PASS_TOKENS = 16_384


class BatchedBackbone:
    """Runs a network over many tables at once, each with its own cache.

    It replaces the network's attention and Mamba layers with ones that keep the tables apart. All
    other layers work token by token, and stay as they are.
    """

    def __init__(self, network: SequenceNetwork, device: str) -> None:
        from transformers import AttentionInterface  # an extra, which the network has found

        self._network = network.to(device)
        self._device = device
        self._segments: list[Segment] = []  # of the running pass
        AttentionInterface.register(ATTENTION, attend)
        cast(Any, network.backbone).config._attn_implementation = ATTENTION
        for mixer in mixers(network.backbone):
            mixer.forward = partial(mix, mixer, self._segments)

    @torch.inference_mode()
    def read(self, pass_inputs: Sequence[PassInput]) -> list[tuple[BackboneCache, Tensor]]:
        """For each input, the extended cache and the logits [members, asked, classes].

        It does not wait for the device.
        """
        budget = CPU_PASS_TOKENS if self._device == "cpu" else GPU_PASS_TOKENS
        passes: list[list[PassInput]] = []
        for pass_input in pass_inputs:
            if not passes or sum(each.tokens for each in passes[-1]) + pass_input.tokens > budget:
                passes.append([])
            passes[-1].append(pass_input)
        try:
            return [result for each in passes for result in self._run(each)]
        finally:
            self._segments.clear()

    def _run(self, pass_inputs: list[PassInput]) -> list[tuple[BackboneCache, Tensor]]:
        """One forward pass, with the inputs' tokens joined end to end."""
        self._segments.clear()
        positions = []
        asked = []
        start = 0
        for each in pass_inputs:
            before = each.cache
            offsets = each.offsets()
            after = BackboneCache(before.length + 2 * each.rows, before.buffers)
            span = slice(start, start + each.tokens)
            self._segments.append(
                Segment(before, after, span, self._upload(offsets), 2 * each.follows)
            )
            positions.append(before.length + offsets)
            asked.append(start + each.asked_tokens())
            start = span.stop
        hidden = self._network.backbone(
            inputs_embeds=self._embed(pass_inputs),
            position_ids=self._upload(np.concatenate(positions))[None],
            use_cache=False,
            segments=self._segments,
        ).last_hidden_state
        chosen = hidden.take_along_dim(self._upload(np.hstack(asked))[:, :, None], 1)
        logits = self._network.head(chosen).split([each.shape[1] for each in asked], 1)
        return [(segment.after, own) for segment, own in zip(self._segments, logits, strict=True)]

    def _embed(self, pass_inputs: list[PassInput]) -> Tensor:
        x = np.concatenate([each.x for each in pass_inputs], 1)
        y = np.concatenate([each.labels() for each in pass_inputs], 1)
        kept = np.flatnonzero(np.concatenate([each.is_token() for each in pass_inputs]))
        return self._network.tokens(self._upload(x), self._upload(y))[:, self._upload(kept)]

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)
