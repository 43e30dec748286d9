"""A small network, shared by all classes and streams, that weighs the read-outs for each event."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from icsl_stream.errors import IcslError, StoredFormatError
from icsl_stream.settings.weights import GATE_KEY, SUFFIX, wrong_model_message

FORMAT_VERSION = 1
METADATA_KEY = GATE_KEY
SHIPPED = Path(__file__).with_suffix(SUFFIX)

Array = Any  # NumPy's when serving, torch's when training


class Evidence(NamedTuple):
    of_class: Array  # [events, classes, features]
    of_event: Array  # [events, features]
    blend: Array  # [events, classes], the plain ridge blend's scores


Gate = Callable[[Evidence], np.ndarray]


def logits(
    weights: Mapping[str, Array], evidence: Evidence, at_least: Callable[[Array, float], Array]
) -> Array:
    """Each class is summarised, the likely ones' summaries join the event's features, and the
    result both weighs each class's features and feeds a last layer."""
    of_class, of_event, blend = evidence  # both kinds of features include a 1, for a bias
    events, classes, features = of_class.shape
    each = at_least(of_class.reshape(-1, features) @ weights["class"], 0)
    pooled = at_least(blend, 0.01)[:, None] @ each.reshape(events, classes, -1)
    event = at_least(pooled[:, 0] @ weights["pooled"] + of_event @ weights["event"], 0)
    steering = event @ weights["steering"] + weights["steering_bias"]
    joint = (each @ weights["joint"]).reshape(events, classes, -1) + steering[:, None, features:]
    return (of_class @ steering[:, :features, None])[:, :, 0] + at_least(joint, 0) @ weights["out"]


def gate_of(weights: Mapping[str, np.ndarray]) -> Gate:
    def gate(evidence: Evidence) -> np.ndarray:
        scores = logits(weights, evidence, np.maximum)
        odds = np.exp(np.maximum(scores - scores.max(1, keepdims=True), -14))
        return odds / odds.sum(1, keepdims=True)

    return gate


def ridge_blend(evidence: Evidence) -> np.ndarray:
    """What the gate has to beat."""
    scores = np.maximum(evidence.blend, 1e-4)
    return scores / scores.sum(1, keepdims=True)


def to_bytes(weights: dict[str, np.ndarray], command: str) -> bytes:
    # One entry only, since safetensors writes several in a random order.
    return save(weights, {METADATA_KEY: f"{FORMAT_VERSION}: {command}"})


@cache
def shipped_gate() -> Gate:
    return load_gate(SHIPPED)


def load_gate(path: Path) -> Gate:
    try:
        with safe_open(path, "numpy") as file:
            version = int((file.metadata() or {})[METADATA_KEY].partition(":")[0])
        weights = load_file(path)
    except KeyError:
        raise IcslError(
            wrong_model_message(path) or f"{path} is not a gate from `icsl train`"
        ) from None
    except FileNotFoundError:
        raise IcslError(f"no checkpoint at {path}: name a file from `icsl train`") from None
    except OSError as error:
        raise IcslError(f"cannot read the checkpoint {path}: {error}") from None
    except (ValueError, TypeError, SafetensorError) as error:
        raise IcslError(f"cannot read the checkpoint {path}, which is corrupt: {error}") from None
    if version != FORMAT_VERSION:
        raise StoredFormatError(f"the gate {path}", version, FORMAT_VERSION)
    shapes = {name: w.shape for name, w in weights.items() if np.isfinite(w).all()}
    if shapes != {name: w.shape for name, w in load_file(SHIPPED).items()}:
        raise IcslError(f"the gate {path} is damaged: weights are missing, misshapen or not finite")
    return gate_of(weights)
