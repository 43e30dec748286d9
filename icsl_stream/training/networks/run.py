"""Trains a network, from the start or from where an earlier run left off."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from math import isfinite
from pathlib import Path
from time import monotonic

import torch
from torch import Tensor

from icsl_stream.errors import IcslError
from icsl_stream.output_file import output_file
from icsl_stream.training.descent import descend
from icsl_stream.training.gate.train import OnProgress
from icsl_stream.training.networks.batches import BatchFeed
from icsl_stream.training.networks.distributed import Team
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.state import TrainingState, set_rate


@dataclass(frozen=True)
class TrainingRun:
    job: Job
    out: Path
    precision: str = "auto"
    compiles: bool = False
    workers: int = 0
    save_every_s: float = 30
    stop_at: int | None = None

    @property
    def state_file(self) -> Path:
        return self.out.with_name(f"{self.out.name}.resume")

    @property
    def curve_file(self) -> Path:
        return self.out.with_name(f"{self.out.name}.loss.csv")

    def train(self, team: Team, on_progress: OnProgress) -> float:
        """Gives the last mean loss. Only the team's leader writes files."""
        recipe, state = self.job.recipe, TrainingState(self.job, team.device)
        if any(stage.tables % team.size for stage in recipe.stages):
            raise IcslError(f"a batch cannot be split among {team.size} processes: use 2, 4 or 8")
        if self.state_file.exists():
            state.restore(self.state_file)
        doing, saved = f"resumed at step {state.step:,}" if state.step else "starting", monotonic()
        if team.leads:
            self._save(state)  # so a folder that cannot be written shows at once
        last = min(recipe.steps, self.stop_at or recipe.steps)
        due = takewhile(lambda steps: steps.start < last, recipe.updates(state.step))
        losses = descend(state.optimisers, self._updates(state, team))
        for steps, loss in zip(due, losses, strict=False):
            state.advance(steps, team.mean(loss))
            if not team.leads:
                continue
            if monotonic() - saved >= self.save_every_s or state.step >= last:
                self._save(state)
                doing, saved = f"log loss {state.curve()[-1][1]:.4f}", monotonic()
            for step in steps:
                on_progress(doing, step + 1, recipe.steps)
        if team.leads:
            self._write_weights(state)
        return state.curve()[-1][1]

    def _write_weights(self, state: TrainingState) -> None:
        with output_file(self.out) as file:
            file.buffer.write(state.student.checkpoint(state.step))
        if state.step == self.job.recipe.steps:
            self.state_file.unlink()

    def _updates(self, state: TrainingState, team: Team) -> Iterator[Iterator[Tensor]]:
        recipe, kind = self.job.recipe, team.device.type
        is_mixed = self.precision == "bfloat16" or (self.precision == "auto" and kind == "cuda")
        if self.compiles:
            for layer in state.student.layers.children():
                layer.compile(dynamic=True)
        student = team.shared(state.student)
        batches = BatchFeed(self.job, team).batches(state.step, self.workers)

        def share_of_loss(steps: range) -> Tensor:
            batch = next(batches)
            with torch.autocast(kind, torch.bfloat16, enabled=is_mixed):
                return student(batch) / len(steps)

        for steps in recipe.updates(state.step):
            set_rate(state.optimisers, recipe.rate(steps.start))
            yield map(share_of_loss, [steps] * len(steps))

    def _save(self, state: TrainingState) -> None:
        curve, recipe = state.curve(), self.job.recipe
        if not all(isfinite(loss) for _, loss in curve):
            raise IcslError(
                f"the loss is no longer finite at step {state.step:,}: "
                "add --precision float32 to go on from the last save"
            )
        state.save(self.state_file)
        with output_file(self.curve_file) as file:
            file.write("step,rows,learning_rate,log_loss\n")
            for step, loss in curve:
                rows, rate = recipe.stage(step - 1).rows, recipe.rate(step - 1)
                file.write(f"{step},{rows},{rate:.3g},{loss:.5f}\n")
