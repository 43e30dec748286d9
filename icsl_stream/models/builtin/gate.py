"""A small network, shared by all classes and streams, that weighs the read-outs for each event."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from icsl_stream.compiled import inner
from icsl_stream.errors import IcslError, StoredFormatError
from icsl_stream.models.builtin.notes import BLEND
from icsl_stream.models.builtin.vector_math import (
    ZERO,
    add_product,
    blank,
    clear,
    copy,
    dot,
    floats,
    product,
)
from icsl_stream.settings.weights import GATE_KEY, SUFFIX, wrong_model_message

FORMAT_VERSION = 1
METADATA_KEY = GATE_KEY
SHIPPED = Path(__file__).with_suffix(SUFFIX)

LEAST_POOLED = 0.01  # the weight of an unlikely class in the summary of all
LOWEST_LOGIT = -14.0  # below the highest


class Gate(NamedTuple):
    """The weights. Each matrix is [inputs, units], and both kinds of inputs include a 1."""

    of_class: np.ndarray
    pooled: np.ndarray
    of_event: np.ndarray
    steering: np.ndarray
    steering_bias: np.ndarray
    joint: np.ndarray
    out: np.ndarray


# The names of those fields in a file.
WEIGHT_NAMES = ("class", "pooled", "event", "steering", "steering_bias", "joint", "out")


class GateLayers(NamedTuple):
    """The values of the layers for the last event."""

    each: np.ndarray  # [classes, units]
    pooled: np.ndarray
    event: np.ndarray
    steering: np.ndarray
    joint: np.ndarray


def gate_of(weights: Mapping[str, np.ndarray]) -> Gate:
    return Gate(*(floats(weights[name]) for name in WEIGHT_NAMES))


def layers_of(gate: Gate, classes: int) -> GateLayers:
    widths = len(gate.pooled), len(gate.steering), len(gate.steering_bias), len(gate.out)
    return GateLayers(blank(classes, len(gate.pooled)), *map(blank, widths))


@inner
def weigh(
    gate: Gate, layers: GateLayers, of_class: np.ndarray, of_event: np.ndarray, out: np.ndarray
) -> None:
    """Write one event's probabilities. Training has the same network in torch.

    Each class is summarised, and the likely ones' summaries join the event's inputs. The result
    both weighs each class's inputs and feeds a last layer.
    """
    classes, inputs = of_class.shape
    clear(layers.pooled)
    for label in range(classes):
        each = layers.each[label]
        product(of_class[label], gate.of_class, each)
        _rectify(each)
        weight = np.float32(max(of_class[label, BLEND], LEAST_POOLED))
        for at in range(len(each)):
            layers.pooled[at] += weight * each[at]
    product(layers.pooled, gate.pooled, layers.event)
    add_product(of_event, gate.of_event, 0, layers.event)
    _rectify(layers.event)
    copy(gate.steering_bias, layers.steering)
    add_product(layers.event, gate.steering, 0, layers.steering)

    highest = -np.inf
    for label in range(classes):
        copy(layers.steering[inputs:], layers.joint)
        add_product(layers.each[label], gate.joint, 0, layers.joint)
        _rectify(layers.joint)
        out[label] = dot(of_class[label], layers.steering) + dot(layers.joint, gate.out)
        highest = max(highest, out[label])
    total = 0.0
    for label in range(classes):
        out[label] = np.exp(max(out[label] - highest, LOWEST_LOGIT))
        total += out[label]
    for label in range(classes):
        out[label] /= total


@inner
def _rectify(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[at] = values[at] if values[at] > 0 else ZERO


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
