"""From a seed to the gate's weights."""

from collections.abc import Callable, Iterator

import numpy as np

from icsl_stream.models.builtin.gate import Evidence, Gate, gate_of, ridge_blend, to_bytes
from icsl_stream.training.lessons import grouped, stream_lessons
from icsl_stream.training.loop import fit_gate
from icsl_stream.training.rehearsal import Lesson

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
        "gate": scores(gate_of(weights), held_out),
        "ridge blend": scores(ridge_blend, held_out),
    }
    return to_bytes(
        weights, f"icsl train --streams {streams} --epochs {epochs} --seed {seed}"
    ), results


def scores(gate: Gate, lessons: list[Lesson]) -> dict[str, float]:
    hits, losses = [], []
    for evidence, truth in lessons:
        probabilities = gate(Evidence(*(part.astype(np.float32) for part in evidence)))
        hits.append(probabilities.argmax(1) == truth)
        losses.append(-np.log(probabilities[truth >= 0, truth[truth >= 0]]))
    return {
        "accuracy": float(np.concatenate(hits).mean()),
        "log_loss": float(np.concatenate(losses).mean()),
    }
