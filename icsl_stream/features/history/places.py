"""Finds the features that a layout names in a stream's vectors, whose columns can move."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.features.columns import Columns, text_hash
from icsl_stream.features.history.layout import NUMBERS_PER_KEY, Key, Layout


class KeyPlaces:
    """Where the features that some keys name stand in the stream's vectors, as arrays."""

    def __init__(self, keys: Sequence[Key], columns: Columns, layout: Layout | None = None) -> None:
        place = {column: at for at, column in enumerate(columns.known)}
        tracked = layout.columns if layout else ()
        self.tracked = np.array([place[each.name, each.is_text] for each in tracked], int)
        self.key_ids = np.array([key.id for key in keys], np.uint32)
        self.counts_labels = np.flatnonzero([bool(k.names) or not at for at, k in enumerate(keys)])
        names = ["\0".join(key.names) or f"\0{key.id}" for key in keys]
        self.seeds = np.array([text_hash(name) + 1 for name in names], np.uint64)
        self.key_columns = np.full((len(keys), 2, 2), -2)
        numbers = np.full((len(keys), NUMBERS_PER_KEY), 0)
        units = np.full(numbers.shape, np.nan)  # which makes a missing number NaN
        for at, key in enumerate(keys):
            for part, name in enumerate(key.names):
                self.key_columns[at, part] = [place.get((name, t), -1) for t in (False, True)]
            for part, number in enumerate(key.numbers):
                if (column := place.get((number.name, False))) is not None:
                    numbers[at, part] = column
                    units[at, part] = number.unit
        self.numbers = numbers.ravel()
        self.units = units.ravel()
