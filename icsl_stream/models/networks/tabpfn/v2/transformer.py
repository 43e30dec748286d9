"""TabPFN v2's layers, run for a batch of members and only as far as the answers need.

The hidden state is [members, cells, rows, embedding], and the last cell is the label's. After the
last layer only that cell is read, and for a context only its keys and values.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial

import torch
from tabpfn.architectures.shared.scaled_dot_product_attention import scaled_dot_product_attention
from tabpfn.architectures.tabpfn_v2 import TabPFNBlock, TabPFNV2
from torch import Tensor

from icsl_stream.models.networks.tabpfn.v2.cuda_graphs import GraphReplayer

# One member's context. For each layer: [cells, rows, a key and a value side by side].
KeysAndValues = list[Tensor]


class Transformer:
    """Encodes contexts into keys and values, and runs queries against them.

    Each step of a layer takes about `chunk_cells` cells at a time.
    """

    def __init__(self, model: TabPFNV2, chunk_cells: int) -> None:
        self._model = model
        self._chunk_cells = chunk_cells
        self._blocks = {torch.float32: model.blocks, torch.float16: deepcopy(model.blocks).half()}
        self._replayed_layers = GraphReplayer(self._layers)

    def read(self, contexts: Tensor, dtype: torch.dtype) -> list[KeysAndValues]:
        """From `contexts` [members, cells, rows, values] to each member's keys and values."""
        layers = self._replayed_layers(self._embed(contexts).to(dtype))
        # Copy them, since a replay overwrites its results and a view would keep the batch alive.
        return [[each.clone() for each in member] for member in zip(*layers, strict=True)]

    def answer(self, queries: Tensor, contexts: Sequence[KeysAndValues]) -> Tensor:
        """From `queries` [members, cells, rows, values] to logits [members, rows, classes].

        It always runs in float32, where the rest of the batch has no effect on an answer.
        """
        state = self._embed(queries)
        blocks = self._model.blocks
        for block, cached in zip(blocks, zip(*contexts, strict=True), strict=True):
            state = self._across_cells(block, state, label_only=block is blocks[-1])
            state = _against_context(block, state, torch.cat(cached).float())
        return self._model.output_projection(state[:, 0])

    def _layers(self, state: Tensor) -> list[Tensor]:
        blocks = self._blocks[state.dtype]
        layers = []
        for block in blocks:
            state = self._across_cells(block, state, label_only=block is blocks[-1])
            layers.append(_keys_and_values(block, state))
            if block is not blocks[-1]:
                state = self._in_chunks(partial(_among_context, block), state)
        return layers

    def _embed(self, cells: Tensor) -> Tensor:
        features = self._model.feature_group_embedder(cells[:, :-1]).transpose(1, 2)
        features = self._model.add_column_embeddings(features).transpose(1, 2)
        return torch.cat([features, self._model.target_embedder(cells[:, -1:, :, :2])], dim=1)

    def _across_cells(self, block: TabPFNBlock, state: Tensor, *, label_only: bool) -> Tensor:
        rows = self._in_chunks(partial(_within_row, block), state.transpose(1, 2))
        return (rows[:, :, -1:] if label_only else rows).transpose(1, 2).contiguous()

    def _in_chunks(self, step: Callable[[Tensor], Tensor], state: Tensor) -> Tensor:
        """`step` takes a batch of sequences, which run along the third axis."""
        chunks = state.flatten(0, 1).split(max(1, self._chunk_cells // state.shape[2]))
        done = [step(chunk.contiguous()) for chunk in chunks]
        return (torch.cat(done) if len(done) > 1 else done[0]).view(state.shape)


def _within_row(block: TabPFNBlock, rows: Tensor) -> Tensor:
    return block.layernorm_mha1(rows + block.per_sample_attention_between_features(rows))


def _keys_and_values(block: TabPFNBlock, state: Tensor) -> Tensor:
    """The keys and values of the first head, which is the only one that queries attend to."""
    attention = block.per_column_attention_between_cells
    both = (attention.k_projection, attention.v_projection)
    return state @ torch.cat([each.weight[: attention.head_dim] for each in both]).T


def _among_context(block: TabPFNBlock, columns: Tensor) -> Tensor:
    attended, _ = block.per_column_attention_between_cells(columns, columns.shape[1])
    return _feed_forward(block, columns + attended)


def _against_context(block: TabPFNBlock, state: Tensor, cached: Tensor) -> Tensor:
    attention = block.per_column_attention_between_cells
    keys, values = cached[:, :, None].chunk(2, dim=-1)
    # The heads share their keys, so they can be asked as more rows of a single head.
    asked = attention.q_projection(state).view(len(cached), -1, 1, attention.head_dim)
    attended = scaled_dot_product_attention(asked, keys, values).reshape(state.shape)
    return _feed_forward(block, state + attention.out_projection(attended))


def _feed_forward(block: TabPFNBlock, state: Tensor) -> Tensor:
    state = block.layernorm_mha2(state)
    return block.layernorm_mlp(state + block.mlp(state))
