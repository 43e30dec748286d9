"""Training recipes: how long a network trains, on what sizes of table, and at what rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, pi
from typing import NamedTuple


class TrainingStage(NamedTuple):
    """One stage of a curriculum, in which all tables have the same number of rows."""

    until: float  # the share of the run at which it ends
    rows: int
    tables: int  # in a batch, among all processes
    features: int  # at most
    classes: int  # at most
    batches: int = 1  # whose gradients accumulate into one update


@dataclass(frozen=True)
class Recipe:
    """A curriculum of stages, with the optimiser's settings."""

    steps: int  # batches in all
    stages: tuple[TrainingStage, ...]
    peak_rate: float
    warm_up: float = 0.02  # a share of the run
    muon: bool = True  # whether the layers' matrices use the optimiser Muon in place of AdamW
    weight_decay: float = 0.1
    unscored_rows: int = 4  # the first rows of a table, which do not count in the loss
    echoes: int = 6  # how often a batch is reused, permuted, since drawing it is the slow part
    favours_small: bool = True  # whether tables with few features and classes are likelier

    def stage(self, step: int) -> TrainingStage:
        return next((s for s in self.stages if step < round(s.until * self.steps)), self.stages[-1])

    def rate(self, step: int) -> float:
        """The learning rate: a linear warm-up, and then a cosine decay to zero."""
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
    # Baur and Kim, "Exploration of autoregressive models for in-context learning on tabular data":
    # 300 epochs of 8,192 batches, with the accumulation doubled after 20, 50 and 200 epochs.
    "paper": Recipe(
        steps=300 * 8192,
        stages=tuple(
            TrainingStage(
                epochs / 300, rows=1152, tables=8, features=100, classes=10, batches=batches
            )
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
            TrainingStage(until=0.04, rows=72, tables=120, features=4, classes=3),
            TrainingStage(until=0.12, rows=144, tables=120, features=12, classes=6),
            TrainingStage(until=0.35, rows=256, tables=96, features=40, classes=10),
            TrainingStage(until=0.60, rows=512, tables=64, features=100, classes=10),
            TrainingStage(until=0.80, rows=1024, tables=32, features=100, classes=10),
            TrainingStage(until=1.00, rows=1536, tables=24, features=100, classes=10),
        ),
        peak_rate=4e-3,
    ),
    # Minutes on a CPU, for narrow tables and short contexts.
    "tiny": Recipe(
        steps=3000,
        stages=(
            TrainingStage(until=0.25, rows=48, tables=16, features=3, classes=3),
            TrainingStage(until=0.6, rows=64, tables=16, features=6, classes=4),
            TrainingStage(until=1, rows=128, tables=16, features=16, classes=6),
        ),
        peak_rate=6e-3,
        echoes=2,
    ),
}
