"""A training run's optimisers, and the file from which it resumes."""

from collections import defaultdict
from pathlib import Path

import orjson
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor
from torch.optim import AdamW, Optimizer

from icsl_stream.errors import IcslError, StoredFormatError
from icsl_stream.output_file import output_file
from icsl_stream.training.networks.architectures import Trainable, make_trainable
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.recipes import Recipe

THINNEST_MATRIX = 24  # thinner matrices set Mamba's time scales, and get no weight decay


def make_optimisers(trainable: Trainable, recipe: Recipe) -> list[Optimizer]:
    """Only the layers' matrices get weight decay. The learning rate is set at each update."""
    inner = [
        w for w in trainable.layers.parameters() if w.ndim == 2 and min(w.shape) >= THINNEST_MATRIX
    ]
    others = [w for w in trainable.parameters() if not any(w is matrix for matrix in inner)]
    decay = recipe.weight_decay
    if not recipe.muon:
        return [
            AdamW(others, weight_decay=0, fused=True),
            AdamW(inner, weight_decay=decay, fused=True),
        ]
    return [
        AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
        torch.optim.Muon(inner, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
    ]


def set_rate(optimisers: list[Optimizer], rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate


FORMAT_VERSION = 1
METADATA_KEY = "icsl-training"
CURVE_POINTS = 200


class TrainingState:
    """All that a run needs to resume: the weights, the optimisers and the loss curve."""

    def __init__(self, job: Job, device: torch.device) -> None:
        self._job = job
        self.step = 0
        self.trainable = make_trainable(job).to(device)
        self.optimisers = make_optimisers(self.trainable, job.recipe)
        self._losses = torch.zeros(CURVE_POINTS, device=device, dtype=torch.float64)
        self._updates, self._ends = torch.zeros(2, CURVE_POINTS, dtype=torch.int64)

    def advance(self, steps: range, loss: Tensor) -> None:
        """Record an update that took these steps and had this loss."""
        self.step = steps.stop
        point = steps[-1] * CURVE_POINTS // self._job.recipe.steps
        self._losses[point] += loss
        self._updates[point] += 1
        self._ends[point] = self.step

    def curve(self) -> list[tuple[int, float]]:
        """Points of the loss curve: the steps done, and the mean loss since the point before."""
        points = zip(
            self._ends.tolist(), self._losses.tolist(), self._updates.tolist(), strict=True
        )
        return [(end, total / updates) for end, total, updates in points if updates]

    def save(self, path: Path) -> None:
        tensors = self._fixed_tensors() | {
            f"optimiser/{number}/{weight}/{name}": tensor
            for number, optimiser in enumerate(self.optimisers)
            for weight, moments in optimiser.state_dict()["state"].items()
            for name, tensor in moments.items()
        }
        header = orjson.dumps({"version": FORMAT_VERSION, "command": self._job.command}).decode()
        with output_file(path) as file:
            copies = {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
            file.buffer.write(save(copies, {METADATA_KEY: header}))

    def restore(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                header = orjson.loads(file.metadata()[METADATA_KEY])
            if header["version"] != FORMAT_VERSION:
                raise StoredFormatError(str(path), header["version"], FORMAT_VERSION)
            if header["command"] != self._job.command:
                raise IcslError(
                    f"{path} holds an unfinished `{header['command']}`: "
                    "run that to finish it, or delete the file, or choose another --out"
                )
            self._load_tensors(load(path.read_bytes()))
        except (
            OSError,
            SafetensorError,
            KeyError,
            IndexError,
            TypeError,
            ValueError,
            RuntimeError,
        ):
            raise IcslError(f"{path} is corrupt: delete it to train from the start") from None

    def _load_tensors(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self._fixed_tensors().items():
            tensor.copy_(tensors.pop(name))
        states: list[dict[int, dict[str, Tensor]]] = [defaultdict(dict) for _ in self.optimisers]
        for key, tensor in tensors.items():
            _, number, weight, name = key.split("/")
            states[int(number)][int(weight)][name] = tensor
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self.step = int(self._ends.max())

    def _fixed_tensors(self) -> dict[str, Tensor]:
        curve = {"losses": self._losses, "updates": self._updates, "ends": self._ends}
        return self.trainable.state_dict() | curve
