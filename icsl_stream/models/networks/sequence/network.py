"""A sequence network: a causal backbone that reads a token for each row's features and label."""

import torch
from torch import Tensor, nn

from icsl_stream.errors import IcslError
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES, SequenceConfig
from icsl_stream.models.networks.sequence.mamba import quickened


def make_backbone(config: SequenceConfig) -> nn.Module:
    """It takes `inputs_embeds`, and has no vocabulary."""
    try:
        import transformers
    except ImportError:
        raise IcslError(
            "sequence models need an extra: pip install 'icsl-stream[sequence]'"
        ) from None

    shared = {
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "initializer_range": 0.5 * config.width**-0.5,
        "vocab_size": 3,  # the least that holds the default special tokens
    }
    attention = {"num_attention_heads": config.heads, "intermediate_size": config.mlp_width}
    period = config.layers // config.attention_layers
    hybrid = {
        "num_key_value_heads": config.heads,
        "mamba_d_state": config.state_size,
        "attn_layer_period": period,
        "attn_layer_offset": period // 2,
        "num_experts": 1,
    }
    kind, own = {
        "neox": ("gpt_neox", attention),
        "mamba": ("mamba", {"state_size": int(config.state_size)}),
        "jamba": ("jamba", attention | hybrid),
    }[config.arch]
    backbone = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **shared, **own)
    )
    backbone.set_input_embeddings(nn.Identity())
    for mixer in mixers(backbone):
        library: type = type(mixer)
        mixer.__class__ = quickened(library)
    return backbone


def mixers(backbone: nn.Module) -> list[nn.Module]:
    """The state-space layers."""
    return [module for module in backbone.modules() if hasattr(module, "A_log")]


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
