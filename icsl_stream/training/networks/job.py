"""The description of a training job."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from icsl_stream.errors import IcslError
from icsl_stream.models.networks.sequence.config import PRESETS
from icsl_stream.training.networks.recipes import RECIPES, Recipe

Prior = Literal["drift", "static"]
TABPFN_PRESETS = {
    "tabpfn-small": {"emsize": 96, "nlayers": 4, "nhead": 3},
    "tabpfn-tiny": {"emsize": 32, "nlayers": 3, "nhead": 2},
}


@dataclass(frozen=True)
class Job:
    """All the options that decide a trained network's weights."""

    arch: str
    size: str
    prior: Prior
    recipe_name: str
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        names = (name.partition("-") for name in PRESETS | TABPFN_PRESETS)
        sizes = [size for arch, _, size in names if arch == self.arch]
        if self.size not in sizes:
            raise IcslError(f"{self.arch} has no size {self.size!r}: use {', '.join(sizes)}")

    @property
    def preset(self) -> str:
        return f"{self.arch}-{self.size}"

    @cached_property
    def recipe(self) -> Recipe:
        recipe = RECIPES[self.recipe_name]
        return replace(recipe, steps=self.steps or recipe.steps)

    def command_until(self, step: int) -> str:
        """The command that reproduces the weights as they are after this step."""
        return self.command + (f" --stop-at {step}" if step < self.recipe.steps else "")

    @property
    def command(self) -> str:
        return (
            f"icsl train --arch {self.arch} --size {self.size} --prior {self.prior} "
            f"--recipe {self.recipe_name} --steps {self.recipe.steps} --seed {self.seed}"
        )
