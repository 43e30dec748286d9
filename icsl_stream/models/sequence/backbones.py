"""The three backbones, from transformers."""

from torch import nn

from icsl_stream.errors import IcslError
from icsl_stream.models.sequence.config import SequenceConfig
from icsl_stream.models.sequence.mixer import quickened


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
