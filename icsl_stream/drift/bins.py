"""The histogram bins and the outlier fences of each feature, which are learned from the stream."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.moments import COUNT, PRESENT, SUMS, Level

# The lower edge of each bin, in standard deviations from the centre.
EDGES = np.array([-np.inf, -2, -1, -0.3, 0.3, 1, 2, 4])
BINS = len(EDGES)
FENCES = 4  # far below the level, far above it, and close to 0 on each side
CATEGORY_BITS = 1024  # the size of the hashed set of each text column's known categories
# A column's bins are estimated in rounds of at least `ROUND_VALUES` values. The first round is
# rough, later ones leave out the outliers, and a settled column is tested.
ROUGH = 0
SETTLED = 4
ROUND_VALUES = 32
FIRST_LEVEL_VALUES = 256  # the values that a level needs before it gets fences
LEVEL_VALUES = 8192  # older values fade from the level beyond so many
FENCE_SD = 2.5  # from the level's mean to a fence, in standard deviations
FENCE_VALUES = 512  # the fences of a level of so many values are twice as far out
# A column with this share of its values in an outer bin is a counter or a clock.
COUNTER_SHARE = 0.8


class Bins(Struct, array_like=True):
    """The bins and fences of all columns. No single value of a feature is kept.

    A numeric column's bins lie around its early mean, and then stay where they are. A text column's
    categories are spread over the same number of bins by their hash.

    A seasonal feature visits all of its bins, so they cannot show that it has left its range. For
    that it has fences, which follow its "level": its mean and spread in the long run.

    The arrays are [columns] unless noted.
    """

    round: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scale: np.ndarray = field(default_factory=lambda: np.zeros(0))
    level: np.ndarray = field(default_factory=lambda: np.zeros((SUMS, 0)))  # [SUMS, columns]
    # [FENCES, columns], which are NaN until they are known.
    fences: np.ndarray = field(default_factory=lambda: np.zeros((FENCES, 0)))
    # The numbers of the text columns.
    texts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # `CATEGORY_BITS` bits for each text column, set for the categories that it has had.
    known: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    revision: int = 0  # counts the changes, so that a `BinLayout` can tell that it is out of date

    def __post_init__(self) -> None:
        # Arrays are read-only when they come from storage.
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name).copy())

    def grow(self, is_text: list[bool]) -> None:
        """Add the new columns. `is_text` has an entry for every column, old and new."""
        padding = 0, len(is_text) - len(self.round)
        self.round = np.pad(self.round, padding)
        self.centre = np.pad(self.centre, padding)
        self.scale = np.pad(self.scale, padding)
        self.level = np.pad(self.level, ((0, 0), padding))
        self.fences = np.pad(self.fences, ((0, 0), padding), constant_values=np.nan)
        self.texts = np.flatnonzero(is_text)
        self.known = np.pad(self.known, (0, len(self.texts) * CATEGORY_BITS // 8 - len(self.known)))
        self.revision += 1

    def keep(self, columns: list[int]) -> None:
        """Drop all other columns."""
        pages = self.known.reshape(-1, CATEGORY_BITS // 8)
        self.known = pages[np.isin(self.texts, columns)].ravel()
        self.texts = np.flatnonzero(np.isin(columns, self.texts))
        self.round = self.round[columns]
        self.centre = self.centre[columns]
        self.scale = self.scale[columns]
        self.level = self.level.take(columns, 1)
        self.fences = self.fences.take(columns, 1)
        self.revision += 1

    def edges(self) -> np.ndarray:
        """The lower edges of the bins, and then the fences, as [BINS + FENCES, columns]."""
        edges = self.centre + EDGES[:, None] * np.maximum(self.scale, 1e-300)
        edges[:, self.texts] = np.arange(BINS)[:, None] * 2**32 / BINS - 0.5
        return np.concatenate([edges, self.fences])

    def reach(self) -> np.ndarray:
        """How far from its centre a value can be and still be summed, for each column."""
        return np.where(self.round % SETTLED, 3 * self.scale, np.inf)

    def learn(self, sums: np.ndarray, seen_bits: np.ndarray, calm: np.ndarray) -> None:
        """Learn from one block, and clear the `sums` of the columns that had enough values.

        `seen_bits` are bits to set in `known`. Only the `calm` columns add to their level.
        """
        if len(seen_bits):
            np.bitwise_or.at(self.known, seen_bits >> 3, (1 << (seen_bits & 7)).astype(np.uint8))
            self.revision += 1
        full = sums[PRESENT] >= ROUND_VALUES
        settled = self.round == SETTLED
        self.level += sums * (full & settled & calm)
        if np.count_nonzero(learning := full & ~settled):
            self._finish_round(sums, learning)
        sums *= ~full

    def move_fences(self, columns: np.ndarray, shares: np.ndarray) -> None:
        """Set the fences from the level, for the columns in the mask `columns`.

        `shares` [columns, BINS] is the usual share of each bin. It reveals counters and clocks,
        which keep moving in one direction, and whose fence on that side is put much further out.
        """
        self.level *= LEVEL_VALUES / np.maximum(self.level[COUNT], LEVEL_VALUES)
        level = Level.of(self.level, self.centre)
        sds = FENCE_SD * (1 + (FENCE_VALUES / np.maximum(self.level[COUNT], 1)) ** 2)
        far = sds * np.maximum(level.sd, self.scale) + 1e-300
        below, above = far * np.where(shares[:, [0, -1]].T > COUNTER_SHARE, 20, 1)
        small = np.exp(level.log_mean - np.maximum(2, 2 * level.log_sd))
        columns = columns & (self.level[COUNT] >= FIRST_LEVEL_VALUES)
        columns[self.texts] = False
        fences = level.mean - below, level.mean + above, -small, small
        np.copyto(self.fences, fences, where=columns)
        self.revision += 1

    def restart(self, columns: list[int], *, with_fences: bool) -> None:
        """Forget what was learned about these columns."""
        self.round[columns] = ROUGH
        self.centre[columns] = 0
        self.level[:, columns] = 0
        if with_fences:
            self.fences[:, columns] = np.nan
        self.known.reshape(-1, CATEGORY_BITS // 8)[np.isin(self.texts, columns)] = 0
        self.revision += 1

    def _finish_round(self, sums: np.ndarray, learning: np.ndarray) -> None:
        """Finish a round: centre and scale the bins of the `learning` columns on their sums."""
        level = Level.of(sums, self.centre)
        rough = self.round == ROUGH
        # A spread much under the last round's, or the mean, is lost in the rounding of the sums.
        least = np.where(rough, 1e-7, 1e-14) * np.abs(level.mean) + 1e-6 * self.scale * ~rough
        moving = learning & (2 * sums[COUNT] > sums[PRESENT])
        np.copyto(self.centre, level.mean, where=moving)
        np.copyto(self.scale, np.maximum(level.sd, least), where=moving)
        needs_another_round = rough | (moving & (level.sd < least))
        np.copyto(
            self.round, np.where(needs_another_round, self.round + 1, SETTLED), where=learning
        )
        self.revision += 1
