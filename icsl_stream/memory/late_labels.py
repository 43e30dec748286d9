"""Allows for the true labels that a long memory's young rows have yet to get.

Under a default label, or where most of a rare class comes by corrections, a row has the common
class until its true label comes. A young row of a rare class is then known only with some chance,
just as a thinned row is kept only with some chance, and a fit corrects for both alike.
"""

import numpy as np

from icsl_stream.features.history.layout import MAX_CLASSES
from icsl_stream.memory.long_memory import LongMemory, Sample

# A row is used once this share of the true labels of its age have come. The correction is
# exact only for small probabilities, so the stack, which sets the final rate, waits for nearly all.
TO_FIT, TO_JUDGE = 0.75, 0.97
FEW_LATE = 0.2  # as a share of a rare class's labels


class LateLabels:
    """The share of true labels that come within each age, going by those that have come."""

    def __init__(
        self, memory: LongMemory, now_ms: int, default_slot: int | None, default_after_ms: int
    ) -> None:
        rows = memory.rows
        self._memory = memory
        self._now_ms = now_ms
        self._after_s = default_after_ms / 1000
        commonest = np.bincount(rows["slot"], minlength=1).argmax()
        self._common = commonest if default_slot is None else default_slot
        is_rare = rows["slot"] != self._common
        delays_s = rows["delay_s"][is_rare & (rows["time_ms"] <= now_ms - default_after_ms)]
        self._delays_s = np.sort(delays_s[~np.isnan(delays_s)])
        # Under a default label, all the true ones replace it. The others are from imports.
        self._late_share = 1 if default_after_ms else len(self._delays_s) / max(1, len(delays_s))

    @property
    def are_labels_final(self) -> bool:
        """Whether a row's first label can be taken at its word."""
        return self._late_share <= FEW_LATE

    def sample(self, is_eligible: np.ndarray, class_rows: int | None, least: float) -> Sample:
        """As `LongMemory.sample`, of the rows of an age at which the share `least` has come."""
        if self.are_labels_final:
            return self._memory.sample(is_eligible, class_rows)
        is_old_enough = self._arrived(self._memory.rows) >= least
        rows, offsets = self._memory.sample(is_eligible & is_old_enough, class_rows)
        is_rare = np.arange(MAX_CLASSES) != self._common
        return Sample(rows, offsets + np.outer(np.log(self._arrived(rows)), is_rare))

    def _arrived(self, rows: np.ndarray) -> np.ndarray:
        ages_s = (self._now_ms - rows["time_ms"]) / 1000
        if len(self._delays_s):
            shares = self._delays_s.searchsorted(ages_s, "right") / len(self._delays_s)
        else:
            shares = ages_s >= self._after_s
        is_imported = rows["position"] < 0
        return np.where(is_imported, 1, 1 - self._late_share * (1 - shares))
