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
from icsl_stream.training.networks.distributed import ProcessGroup
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.state import TrainingState, set_rate


@dataclass(frozen=True)
class TrainingRun:
    """Runs a job, and writes its checkpoint to `out`.

    The other fields say how it runs on this machine. Its state is saved beside `out` as it goes, so
    that the same command resumes it.
    """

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

    def train(self, process_group: ProcessGroup, on_progress: OnProgress) -> float:
        """Train, and return the last mean loss. Only the process of rank 0 writes files."""
        recipe = self.job.recipe
        state = TrainingState(self.job, process_group.device)
        if any(stage.tables % process_group.size for stage in recipe.stages):
            raise IcslError(
                f"a batch cannot be split among {process_group.size} processes: use 2, 4 or 8"
            )
        if self.state_file.exists():
            state.restore(self.state_file)
        status = f"resumed at step {state.step:,}" if state.step else "starting"
        saved_at = monotonic()
        if process_group.is_main:
            self._save(state)  # so a folder that cannot be written shows at once
        last = min(recipe.steps, self.stop_at or recipe.steps)
        due = takewhile(lambda steps: steps.start < last, recipe.updates(state.step))
        losses = descend(state.optimisers, self._updates(state, process_group))
        for steps, loss in zip(due, losses, strict=False):
            state.advance(steps, process_group.mean(loss))
            if not process_group.is_main:
                continue
            if monotonic() - saved_at >= self.save_every_s or state.step >= last:
                self._save(state)
                status = f"log loss {state.curve()[-1][1]:.4f}"
                saved_at = monotonic()
            for step in steps:
                on_progress(status, step + 1, recipe.steps)
        if process_group.is_main:
            self._write_weights(state)
        return state.curve()[-1][1]

    def _write_weights(self, state: TrainingState) -> None:
        with output_file(self.out) as file:
            file.buffer.write(state.trainable.checkpoint(state.step))
        if state.step == self.job.recipe.steps:
            self.state_file.unlink()

    def _updates(
        self, state: TrainingState, process_group: ProcessGroup
    ) -> Iterator[Iterator[Tensor]]:
        """Yields the losses of each update, which are computed as they are read."""
        recipe = self.job.recipe
        kind = process_group.device.type
        is_mixed = self.precision == "bfloat16" or (self.precision == "auto" and kind == "cuda")
        if self.compiles:
            for layer in state.trainable.layers.children():
                layer.compile(dynamic=True)
        trainable = process_group.data_parallel(state.trainable)
        batches = BatchFeed(self.job, process_group).batches(state.step, self.workers)

        def share_of_loss(steps: range) -> Tensor:
            batch = next(batches)
            with torch.autocast(kind, torch.bfloat16, enabled=is_mixed):
                return trainable(batch) / len(steps)

        for steps in recipe.updates(state.step):
            set_rate(state.optimisers, recipe.rate(steps.start))
            yield map(share_of_loss, [steps] * len(steps))

    def _save(self, state: TrainingState) -> None:
        curve = state.curve()
        recipe = self.job.recipe
        if not all(isfinite(loss) for _, loss in curve):
            raise IcslError(
                f"the loss is no longer finite at step {state.step:,}: "
                "add --precision float32 to go on from the last save"
            )
        state.save(self.state_file)
        with output_file(self.curve_file) as file:
            file.write("step,rows,learning_rate,log_loss\n")
            for step, loss in curve:
                rows = recipe.stage(step - 1).rows
                rate = recipe.rate(step - 1)
                file.write(f"{step},{rows},{rate:.3g},{loss:.5f}\n")
