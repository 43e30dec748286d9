"""How long a network learns, from what sizes of table, and at what rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, pi
from typing import NamedTuple


class TrainingStage(NamedTuple):
    until: float  # a share of the run
    rows: int
    tables: int  # in a batch, among all processes
    features: int  # at most
    classes: int  # at most
    batches: int = 1  # in an update


@dataclass(frozen=True)
class Recipe:
    steps: int  # batches in all
    stages: tuple[TrainingStage, ...]
    peak_rate: float
    warm_up: float = 0.02  # a share of the run
    muon: bool = True  # for the inner matrices, in place of AdamW
    weight_decay: float = 0.1
    unscored_rows: int = 4  # the first ones of a table
    echoes: int = 6  # how often a batch is shown, in other orders: drawing it is the slow part
    favours_small: bool = True  # tables with few features and classes

    def stage(self, step: int) -> TrainingStage:
        return next((s for s in self.stages if step < round(s.until * self.steps)), self.stages[-1])

    def rate(self, step: int) -> float:
        """A straight warm-up, then half a cosine down to zero."""
        done = (step + 0.5) / self.steps
        decay = (1 + cos(pi * (done - self.warm_up) / (1 - self.warm_up))) / 2
        return self.peak_rate * (done / self.warm_up if done < self.warm_up else decay)

    def updates(self, step: int) -> Iterator[range]:
        """The steps of each update, from `step` on."""
        while step < self.steps:
            steps = range(step, min(self.steps, step + self.stage(step).batches))
            yield steps
            step = steps.stop


RECIPES = {
    # Baur and Kim (2024): 300 epochs of 8,192 batches, accumulated more after 20, 50 and 200.
    "paper": Recipe(
        steps=300 * 8192,
        stages=tuple(
            TrainingStage(epochs / 300, 1152, 8, 100, 10, batches)
            for epochs, batches in [(20, 1), (50, 2), (200, 4), (300, 8)]
        ),
        peak_rate=3e-5,
        warm_up=20 / 300,
        muon=False,
        weight_decay=0.01,
        unscored_rows=50,
        echoes=1,
        favours_small=False,
    ),
    # Minutes on a GPU. Without the easy stages, the loss stalls at guessing the commonest class.
    "short": Recipe(
        steps=14_000,
        stages=(
            TrainingStage(0.04, 72, 120, 4, 3),
            TrainingStage(0.12, 144, 120, 12, 6),
            TrainingStage(0.35, 256, 96, 40, 10),
            TrainingStage(0.60, 512, 64, 100, 10),
            TrainingStage(0.80, 1024, 32, 100, 10),
            TrainingStage(1.00, 1536, 24, 100, 10),
        ),
        peak_rate=4e-3,
    ),
    # Minutes on a CPU, for narrow tables and short contexts.
    "tiny": Recipe(
        steps=3000,
        stages=(
            TrainingStage(0.25, 48, 16, 3, 3),
            TrainingStage(0.6, 64, 16, 6, 4),
            TrainingStage(1, 128, 16, 16, 6),
        ),
        peak_rate=6e-3,
        echoes=2,
    ),
}
