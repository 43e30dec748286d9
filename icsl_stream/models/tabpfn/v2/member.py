"""One ensemble member's view of a table."""

import numpy as np

from icsl_stream.models.tabpfn.v2.categories import Numbering, renumbered
from icsl_stream.models.tabpfn.v2.cells import Cells
from icsl_stream.models.tabpfn.v2.components import Components
from icsl_stream.models.tabpfn.v2.fingerprints import fingerprints


class EnsembleMember:
    """Shuffles the numbers of the first `shuffled` columns, which are categorical, adds
    components if asked and a fingerprint, and shuffles the columns."""

    def __init__(self, seed: int, *, shuffled: int, has_components: bool) -> None:
        self._seed, self._shuffled, self._has_components = seed, shuffled, has_components

    def fit(self, x: np.ndarray, columns_per_cell: int) -> np.ndarray:
        """Returns the context's cells."""
        shuffler = np.random.default_rng(self._seed)
        self._numberings = {c: Numbering(x[:, c], np.nan, shuffler) for c in range(self._shuffled)}
        x = renumbered(x, self._numberings)
        self._components = None
        if self._has_components and x.shape[1] > 1:
            self._components = Components(x, self._seed)
            x = np.hstack([x, self._components.of_context(x)])
        self._salt = x.size
        x = np.hstack([x, fingerprints(x, self._salt, count_repeats=True)])
        self._order = np.random.default_rng(self._seed).permutation(x.shape[1])
        x = x.take(self._order, axis=1)
        self._cells = Cells(x, columns_per_cell, is_categorical=self._order < self._shuffled)
        return self._cells(x)

    def cells(self, queries: np.ndarray) -> np.ndarray:
        x = renumbered(queries, self._numberings)
        if self._components:
            x = np.hstack([x, self._components.of_queries(x)])
        x = np.hstack([x, fingerprints(x, self._salt, count_repeats=False)])
        return self._cells(x.take(self._order, axis=1))
