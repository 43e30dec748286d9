"""Finds the features that a layout names in a stream's vectors, whose columns can move."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icsl_stream.features.columns import Columns, text_hash
from icsl_stream.features.history.layout import NUMBERS_PER_KEY, Key, Layout

ABSENT = -1  # a column that the stream does not have
UNUSED = -2  # in place of a feature of a key that has fewer than two


class KeyPlaces(NamedTuple):
    """Where the features that some keys name stand in the stream's vectors, as arrays."""

    ids: np.ndarray
    seeds: np.ndarray  # of the hashes of their values
    columns: np.ndarray  # [keys, 2 features, 2]: each feature's numeric and its text column
    numbers: np.ndarray  # [keys, NUMBERS_PER_KEY]: the columns of those that it follows
    units: np.ndarray  # likewise
    ranked: np.ndarray  # the keys whose label rates are features


def key_places(keys: Sequence[Key], columns: Columns) -> KeyPlaces:
    place = {column: at for at, column in enumerate(columns.known)}
    names = ["\0".join(key.names) or f"\0{key.id}" for key in keys]
    places = KeyPlaces(
        np.array([key.id for key in keys], np.uint32),
        np.array([text_hash(name) + 1 for name in names], np.uint64),
        np.full((len(keys), 2, 2), UNUSED),
        np.full((len(keys), NUMBERS_PER_KEY), ABSENT),
        np.ones((len(keys), NUMBERS_PER_KEY)),
        np.array([at for at, key in enumerate(keys) if key.names or not at], int),
    )
    for at, key in enumerate(keys):
        for part, name in enumerate(key.names):
            places.columns[at, part] = [place.get((name, text), ABSENT) for text in (False, True)]
        for part, number in enumerate(key.numbers):
            places.numbers[at, part] = place.get((number.name, False), ABSENT)
            places.units[at, part] = number.unit
    return places


def tracked_places(layout: Layout, columns: Columns) -> np.ndarray:
    """The places of the layout's own columns."""
    place = {column: at for at, column in enumerate(columns.known)}
    return np.array([place[each.name, each.is_text] for each in layout.columns], int)
