"""A class-aware reservoir."""

import numpy as np

from icsl_stream.memory.dual import DualMemory
from icsl_stream.memory.samples import scrambled


class ReservoirMemory(DualMemory):
    """Each class's share of the long-term store is a uniform sample of its whole past.

    A row draws its lot from its index, and the highest lots stay.
    """

    def _in_leaving_order(self, places: np.ndarray) -> np.ndarray:
        return places[scrambled(self.rows.index[places]).argsort()]
