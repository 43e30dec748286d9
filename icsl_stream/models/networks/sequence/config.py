"""The hyperparameters of a sequence network, and their named presets."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

MAX_FEATURES = 100
MAX_CLASSES = 10

Arch = Literal["neox", "mamba", "jamba"]


class SequenceConfig(BaseModel, frozen=True, extra="forbid", strict=True):
    """The architecture and sizes of one network. Its checkpoint stores the fields by name."""

    arch: Arch
    layers: int = Field(ge=1, le=64)
    width: int = Field(ge=8, le=4096, multiple_of=8)
    mlp_width: int = Field(default=0, ge=0, le=16_384)  # Mamba has none
    heads: int = Field(default=4, ge=1, le=64)
    state_size: Literal[4, 8, 16, 32, 64] = 16
    attention_layers: int = Field(default=1, ge=1)  # Jamba's, spread evenly among its Mamba layers
    # Whether ensemble members may read the rows in other orders. It is False for a network trained
    # on drifting streams, for which the newest rows count most.
    shuffles_rows: bool = True
    trained_rows: int = Field(default=0, ge=0)  # the longest table that it learned from

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.arch != "mamba" and (self.width % (8 * self.heads) or not self.mlp_width):
            raise ValueError("expected an mlp_width, and a width that is a multiple of 8 x heads")
        if self.arch == "jamba" and (
            self.layers % self.attention_layers or self.layers == self.attention_layers
        ):
            raise ValueError("expected layers to be a multiple of attention_layers, and more")
        return self


# Table 1 of Baur and Kim, "Exploration of autoregressive models for in-context learning on tabular
# data", named by millions of parameters. The table omits the MLPs' widths. They are four times the
# width where that gives its parameter count, and otherwise the width that does.
PAPER_PRESETS = {
    "neox-5m": SequenceConfig(arch="neox", layers=6, width=256, mlp_width=1024),
    "neox-19m": SequenceConfig(arch="neox", layers=6, width=512, mlp_width=1856),
    "neox-39m": SequenceConfig(arch="neox", layers=12, width=512, mlp_width=2048),
    "mamba-6m": SequenceConfig(arch="mamba", layers=12, width=256),
    "mamba-42m": SequenceConfig(arch="mamba", layers=24, width=512),
    "jamba-5m": SequenceConfig(arch="jamba", layers=4, width=256, mlp_width=984),
    "jamba-36m": SequenceConfig(
        arch="jamba", layers=10, width=512, mlp_width=1276, attention_layers=2
    ),
}
PRESETS = PAPER_PRESETS | {
    "neox-small": SequenceConfig(arch="neox", layers=6, width=128, mlp_width=384),
    "mamba-small": SequenceConfig(arch="mamba", layers=6, width=128),
    "jamba-small": SequenceConfig(
        arch="jamba", layers=6, width=128, mlp_width=256, attention_layers=3, state_size=8
    ),
    "neox-tiny": SequenceConfig(arch="neox", layers=2, width=32, mlp_width=64, heads=2),
    "mamba-tiny": SequenceConfig(arch="mamba", layers=2, width=32, state_size=4),
    "jamba-tiny": SequenceConfig(
        arch="jamba", layers=2, width=32, mlp_width=64, heads=2, state_size=4
    ),
}
