"""Scores events with fitted trees, in a compiled loop over their nodes.

LightGBM's own `predict` has a high fixed cost for each call, and is slow to import.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import compiled
from icsl_stream.features.history.layout import Layout, places_of
from icsl_stream.models.ensemble.stack import Member, write_scores
from icsl_stream.models.ensemble.trees import Trees, input_codes

# Bits of a split's `decision_type` in LightGBM's text format.
_MISSING_GOES_LEFT = 2
_HAS_SEEN_MISSING = 8  # or else it takes a missing value for 0

_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("input", "u4"),
        ("next", "u4", 3),  # for a value up to the threshold, a higher one and a missing one
        ("value", "f8"),  # of a leaf, whose next node is itself
    ]
)


class Forest(NamedTuple):
    """The mean of some fits that have the same classes, for the inputs of one layout."""

    nodes: np.ndarray
    roots: np.ndarray
    classes: np.ndarray  # per tree, the place of its class in `slots`
    slots: np.ndarray
    base: np.ndarray
    first_score: int  # its place in a history vector
    inputs: np.ndarray  # the last event's, and then a NaN for those that the layout lacks
    reached: np.ndarray  # per tree, a node
    scores: np.ndarray


def forest_of(fits: Sequence[Trees], layout: Layout) -> Forest:
    codes = input_codes(layout)
    slots = fits[0].slots
    nodes: list[np.ndarray] = []
    roots = []
    classes = []
    for fit in fits:
        own, own_roots = _nodes(fit.text, places_of(codes, fit.codes) % (len(codes) + 1))
        first = sum(map(len, nodes))
        own["next"] += first
        own["value"] /= len(fits)
        nodes.append(own)
        roots += (own_roots + first).tolist()
        classes += [at % len(slots) if len(slots) > 2 else 1 for at in range(len(own_roots))]
    return Forest(
        np.concatenate(nodes),
        np.array(roots, np.uint32),
        np.array(classes, int),
        np.array(slots, int),
        np.mean([fit.base for fit in fits], 0),
        layout.input_count,
        np.full(len(codes) + 1, np.nan, np.float32),
        np.zeros(len(roots), np.uint32),
        np.zeros(len(slots)),
    )


def _nodes(text: str, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The splits of all trees and then their leaves, and each tree's root."""

    def field(name: str, kind: type = int) -> np.ndarray:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)

    leaves = field("num_leaves")
    splits = leaves - 1
    first_split = splits.cumsum() - splits
    first_leaf = splits.sum() + leaves.cumsum() - leaves
    # A child is a split of its tree, or if it is negative the complement of a leaf's number.
    left, right = (
        np.where(child >= 0, first_split.repeat(splits) + child, first_leaf.repeat(splits) + ~child)
        for child in (field("left_child"), field("right_child"))
    )
    thresholds = field("threshold", float)
    kinds = field("decision_type")
    goes_left = np.where(kinds & _HAS_SEEN_MISSING, kinds & _MISSING_GOES_LEFT, thresholds >= 0)

    nodes = np.zeros(splits.sum() + leaves.sum(), _NODE)
    of_splits, of_leaves = np.split(nodes, [splits.sum()])
    of_splits["threshold"] = thresholds
    of_splits["input"] = places[field("split_feature")]
    of_splits["next"] = np.column_stack([left, right, np.where(goes_left, left, right)])
    of_leaves["next"] = np.arange(splits.sum(), len(nodes))[:, None]
    of_leaves["value"] = field("leaf_value", float)
    return nodes, np.where(splits, first_split, first_leaf)


@compiled
def score_by_trees(
    forest: Forest, x: np.ndarray, is_event: np.ndarray, history: np.ndarray
) -> None:
    """Write the trees' scores into the events' history vectors. `x` has a row for each step.

    All trees go down a level at a time, which leaves the processor no branch to mispredict.
    """
    nodes, inputs, reached = forest.nodes, forest.inputs, forest.reached
    event = 0
    for step in range(len(x)):
        if not is_event[step]:
            continue
        for at in range(x.shape[1]):
            inputs[at] = x[step, at]
        for at in range(forest.first_score):
            inputs[x.shape[1] + at] = history[event, at]
        for tree in range(len(reached)):
            reached[tree] = forest.roots[tree]
        has_moved = True
        while has_moved:
            has_moved = False
            for tree in range(len(reached)):
                node = nodes[reached[tree]]
                value = inputs[node["input"]]
                following = node["next"][
                    np.uint8((value > node["threshold"]) + 2 * np.isnan(value))
                ]
                has_moved |= following != reached[tree]
                reached[tree] = following
        for at in range(len(forest.base)):
            forest.scores[at] = forest.base[at]
        for tree in range(len(reached)):
            forest.scores[forest.classes[tree]] += nodes[reached[tree]]["value"]
        own = history[event, forest.first_score :]
        write_scores(forest.scores, forest.slots, Member.TREES.value, own)
        event += 1
