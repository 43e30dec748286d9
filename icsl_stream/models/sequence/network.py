"""One wrapper for the three backbones: a token for each row's features, then one for its label."""

import torch
from torch import Tensor, nn

from icsl_stream.models.sequence.backbones import make_backbone
from icsl_stream.models.sequence.config import MAX_CLASSES, MAX_FEATURES, SequenceConfig


class SequenceNetwork(nn.Module):
    """`x` is [..., MAX_FEATURES], as an `Encoding` gives it, and `y` holds class numbers."""

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.embed_features = nn.Linear(MAX_FEATURES, width)
        self.embed_labels = nn.Embedding(MAX_CLASSES, width)  # a linear layer on one-hot labels
        self.backbone = make_backbone(config)
        self.head = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, MAX_CLASSES)
        )

    def tokens(self, x: Tensor, y: Tensor) -> Tensor:
        """[batch, 2 x rows, width]."""
        labels = self.embed_labels(y)
        return torch.stack([self.embed_features(x).to(labels.dtype), labels], 2).flatten(1, 2)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Logits, [batch, rows, MAX_CLASSES]: each row's from its features and the rows before it.

        With K classes, only the first K mean anything.
        """
        tokens = self.tokens(x, y).clone()  # for a view, torch.compile would compile a layer twice
        hidden = self.backbone(inputs_embeds=tokens, use_cache=False).last_hidden_state
        return self.head(hidden[:, ::2])
