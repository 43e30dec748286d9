"""Trains the built-in model's gate, from a seed to its weights."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch

from icsl_stream.models.builtin.gate import LEAST_POOLED, LOWEST_LOGIT, to_bytes
from icsl_stream.models.builtin.notes import BLEND, GATED
from icsl_stream.training.descent import descend
from icsl_stream.training.gate.dataset import Evidence, Lesson, grouped, stream_lessons

CLASS_UNITS, EVENT_UNITS, JOINT_UNITS = 48, 64, 32
BATCH_EVENTS = 256
BATCHES_PER_STEP = 6  # each has one number of classes
EVENTS_PER_STEP = BATCH_EVENTS * BATCHES_PER_STEP
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.15
RECORD_NOISE = 0.15  # without it, the gate learns to know each stream by its track record

Probabilities = Callable[[Evidence], np.ndarray]


def logits(weights: Mapping[str, torch.Tensor], evidence: Evidence) -> torch.Tensor:
    """The network of `models.builtin.gate.weigh`, for a batch and with gradients."""
    of_class, of_event = evidence
    inputs = of_class.shape[-1]
    each = torch.relu(of_class @ weights["class"])
    pooled = (of_class[:, None, :, BLEND].clamp_min(LEAST_POOLED) @ each)[:, 0]
    event = torch.relu(pooled @ weights["pooled"] + of_event @ weights["event"])
    steering = event @ weights["steering"] + weights["steering_bias"]
    joint = torch.relu(each @ weights["joint"] + steering[:, None, inputs:])
    return (of_class @ steering[:, :inputs, None])[:, :, 0] + joint @ weights["out"]


def gate_with(weights: Mapping[str, np.ndarray]) -> Probabilities:
    tensors = {name: torch.tensor(each) for name, each in weights.items()}

    def gate(evidence: Evidence) -> np.ndarray:
        scores = logits(tensors, Evidence(*map(torch.from_numpy, evidence)))
        return (scores - scores.amax(1, True)).clamp_min(LOWEST_LOGIT).softmax(1).numpy()

    return gate


def ridge_blend(evidence: Evidence) -> np.ndarray:
    """What the gate has to beat."""
    scores = np.maximum(evidence.of_class[..., BLEND], 1e-4)
    return scores / scores.sum(1, keepdims=True)


def fit_gate(
    lessons: list[Lesson], epochs: int, seed: int, on_epoch: Callable[[int, float], None]
) -> dict[str, np.ndarray]:
    """Minimises log loss. `on_epoch` is given the epochs done, and its mean."""
    torch.set_num_threads(1)  # the order of sums, and so the result, depends on it
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    weights = _initial(random, lessons[0].evidence)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=WEIGHT_DECAY, fused=True)
    steps = -(-len(_batches(random, lessons)) // BATCHES_PER_STEP)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, epochs * steps + 1, pct_start=0.1, cycle_momentum=False
    )
    for epoch in range(epochs):
        batches, total = _batches(random, lessons), 0.0
        updates = (
            [torch.stack([*_losses(weights, batches[step::steps])]).sum() / EVENTS_PER_STEP]
            for step in range(steps)
        )
        for loss in descend([optimiser], updates):
            schedule.step()
            total += loss.item() * EVENTS_PER_STEP
        on_epoch(epoch + 1, total / sum(len(lesson.truth) for lesson in lessons))
    return {name: weight.detach().numpy() for name, weight in weights.items()}


Batch = tuple[Lesson, np.ndarray]


def _batches(random: np.random.Generator, lessons: list[Lesson]) -> list[Batch]:
    batches = [
        (lesson, events)
        for lesson in lessons
        for events in np.array_split(
            random.permutation(len(lesson.truth)), -(-len(lesson.truth) // BATCH_EVENTS)
        )
    ]
    return [batches[at] for at in random.permutation(len(batches))]


def _losses(weights: dict[str, torch.Tensor], batches: list[Batch]) -> Iterator[torch.Tensor]:
    for (evidence, truth), events in batches:
        shown = Evidence(*(torch.from_numpy(part[events]).float() for part in evidence))
        shown.of_event.add_(torch.randn(shown.of_event.shape), alpha=RECORD_NOISE)
        scores = logits(weights, shown)
        yield torch.nn.functional.cross_entropy(
            scores, torch.from_numpy(truth[events]), reduction="sum"
        )


def _initial(random: np.random.Generator, evidence: Evidence) -> dict[str, torch.Tensor]:
    """The gate starts out as the ridge blend, roughly."""
    of_class, of_event = evidence.of_class.shape[-1], evidence.of_event.shape[-1]
    layers = {
        "class": (of_class, CLASS_UNITS),
        "pooled": (CLASS_UNITS, EVENT_UNITS),
        "event": (of_event, EVENT_UNITS),
        "joint": (CLASS_UNITS, JOINT_UNITS),
    }
    weights = {name: random.normal(0, shape[0] ** -0.5, shape) for name, shape in layers.items()}
    weights["steering"] = random.normal(0, 0.01, (EVENT_UNITS, of_class + JOINT_UNITS))
    weights["steering_bias"] = np.zeros(of_class + JOINT_UNITS)
    weights["steering_bias"][GATED + BLEND] = 4  # the blend on a log scale
    weights["out"] = random.normal(0, 0.05, JOINT_UNITS)
    return {
        name: torch.tensor(w, dtype=torch.float32, requires_grad=True)
        for name, w in weights.items()
    }


HELD_OUT_SHARE = 0.03

OnProgress = Callable[[str, int, int], None]  # what is under way, steps done, steps in all


def train_gate(
    streams: int, epochs: int, seed: int, on_progress: OnProgress
) -> tuple[bytes, dict[str, dict[str, float]]]:
    """A safetensors file, and the scores of the gate and the ridge blend on further streams."""
    total = streams + 2 + int(HELD_OUT_SHARE * streams)

    def rehearsed(numbers: range) -> Iterator[Lesson]:
        for number in numbers:
            yield from stream_lessons(seed, number)
            on_progress("rehearsing streams", number + 1, total)

    lessons, held_out = (
        grouped(rehearsed(range(streams))),
        grouped(rehearsed(range(streams, total))),
    )
    weights = fit_gate(
        lessons, epochs, seed, lambda done, loss: on_progress(f"log loss {loss:.4f}", done, epochs)
    )
    results = {
        "gate": scores(gate_with(weights), held_out),
        "ridge blend": scores(ridge_blend, held_out),
    }
    return to_bytes(
        weights, f"icsl train --streams {streams} --epochs {epochs} --seed {seed}"
    ), results


def scores(gate: Probabilities, lessons: list[Lesson]) -> dict[str, float]:
    hits, losses = [], []
    for evidence, truth in lessons:
        probabilities = gate(Evidence(*(part.astype(np.float32) for part in evidence)))
        hits.append(probabilities.argmax(1) == truth)
        losses.append(-np.log(probabilities[truth >= 0, truth[truth >= 0]]))
    return {
        "accuracy": float(np.concatenate(hits).mean()),
        "log_loss": float(np.concatenate(losses).mean()),
    }
