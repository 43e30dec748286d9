"""The torch module of a sequence network: embeddings, a causal backbone and a classifier head."""

import torch
from torch import Tensor, nn

from icsl_stream.errors import IcslError
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES, SequenceConfig
from icsl_stream.models.networks.sequence.mamba import fast_mixer_class


def make_backbone(config: SequenceConfig) -> nn.Module:
    """A model from transformers that takes `inputs_embeds` and has no vocabulary."""
    try:
        import transformers
    except ImportError:
        raise IcslError(
            "sequence models need an extra: run pip install '.[sequence]' in the checkout"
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
    kind, specific = {
        "neox": ("gpt_neox", attention),
        "mamba": ("mamba", {"state_size": int(config.state_size)}),
        "jamba": ("jamba", attention | hybrid),
    }[config.arch]
    backbone = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **shared, **specific)
    )
    backbone.set_input_embeddings(nn.Identity())
    for mixer in mixers(backbone):
        library: type = type(mixer)
        mixer.__class__ = fast_mixer_class(library)
    return backbone


def mixers(backbone: nn.Module) -> list[nn.Module]:
    """The backbone's Mamba layers, which transformers calls mixers."""
    return [module for module in backbone.modules() if hasattr(module, "A_log")]


class SequenceNetwork(nn.Module):
    """Predicts the class of each row from its features and from the labelled rows before it.

    `x` is [batch, rows, MAX_FEATURES], as an `Encoding` gives it, and `y` is [batch, rows].
    """

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embed_features = nn.Linear(MAX_FEATURES, width)
        self.embed_labels = nn.Embedding(MAX_CLASSES, width)  # a linear layer on one-hot labels
        self.backbone = make_backbone(config)
        self.head = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, MAX_CLASSES)
        )

    def tokens(self, x: Tensor, y: Tensor) -> Tensor:
        """The embeddings of each row's features and then its label, as [batch, 2 x rows, width]."""
        labels = self.embed_labels(y)
        return torch.stack([self.embed_features(x).to(labels.dtype), labels], 2).flatten(1, 2)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """The logits [batch, rows, MAX_CLASSES]. With K classes, only the first K mean anything."""
        tokens = self.tokens(x, y).clone()  # for a view, torch.compile would compile a layer twice
        hidden = self.backbone(inputs_embeds=tokens, use_cache=False).last_hidden_state
        return self.head(hidden[:, ::2])
