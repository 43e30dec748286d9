"""What one table wants of a forward pass."""

from dataclasses import dataclass

import numpy as np

from icsl_stream.models.sequence.serving.cache import BackboneCache


@dataclass(frozen=True, eq=False)
class Reading:
    """Labelled rows that extend a cache, with two tokens each. Then branches, with one: rows that
    are only asked about."""

    cache: BackboneCache
    x: np.ndarray  # [members, rows and branches, inputs]
    y: np.ndarray  # [members, rows]
    follows: np.ndarray  # for each branch, how many of the rows it sees; it never falls
    asked: np.ndarray  # [members, any]: the places in `x` to give logits for

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @property
    def tokens(self) -> int:
        return 2 * self.rows + len(self.follows)

    def offsets(self) -> np.ndarray:
        """For each token, how many of the rows' tokens it follows."""
        return np.append(np.arange(2 * self.rows), 2 * self.follows)

    def asked_tokens(self) -> np.ndarray:
        return self.asked + np.minimum(self.asked, self.rows)

    def labels(self) -> np.ndarray:
        """Branches get a blank one, so that all can be embedded alike."""
        return np.hstack([self.y, np.zeros((len(self.y), len(self.follows)), int)])

    def is_token(self) -> np.ndarray:
        """For the features and the label of each place in turn: all but the blank labels."""
        return np.append(np.ones(2 * self.rows, bool), np.tile([True, False], len(self.follows)))
