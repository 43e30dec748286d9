"""Where each feature's values are usually found."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.moments import COUNT, PRESENT, SUMS, Level

EDGES = np.array([-np.inf, -2, -1, -0.3, 0.3, 1, 2, 4])  # each bin's lower one, in sd
BINS = len(EDGES)
FENCES = 4  # far below, far above, and on each side of 0
CATEGORY_BITS = 1024
ROUGH, SETTLED = 0, 4  # a feature's first and last round of learning
ROUND_VALUES = 32
FIRST_LEVEL_VALUES, LEVEL_VALUES = 256, 8192
FENCE_SD, FENCE_VALUES = 2.5, 512  # a level of few values gets wider fences
COUNTER_SHARE = 0.8


class Bins(Struct, array_like=True):
    """A number's bins lie around its first mean, which later rounds find without the outliers.
    Categories are spread over as many bins by their hash. No single value is kept.

    The bins stay put, and a seasonal number visits them all. So it also has fences, which follow
    its level in the long run.
    """

    round: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scale: np.ndarray = field(default_factory=lambda: np.zeros(0))
    level: np.ndarray = field(default_factory=lambda: np.zeros((SUMS, 0)))  # the usual moments
    fences: np.ndarray = field(default_factory=lambda: np.zeros((FENCES, 0)))  # NaN until known
    texts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # those columns
    known: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # their hashes' bits
    revision: int = 0  # of all that counting depends on

    def __post_init__(self) -> None:
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name).copy())

    def grow(self, is_text: list[bool]) -> None:
        room = 0, len(is_text) - len(self.round)
        self.round, self.centre = np.pad(self.round, room), np.pad(self.centre, room)
        self.scale, self.level = np.pad(self.scale, room), np.pad(self.level, ((0, 0), room))
        self.fences = np.pad(self.fences, ((0, 0), room), constant_values=np.nan)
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
        """[BINS + FENCES, columns]"""
        edges = self.centre + EDGES[:, None] * np.maximum(self.scale, 1e-300)
        edges[:, self.texts] = np.arange(BINS)[:, None] * 2**32 / BINS - 0.5
        return np.concatenate([edges, self.fences])

    def reach(self) -> np.ndarray:
        return np.where(self.round % SETTLED, 3 * self.scale, np.inf)

    def learn(self, sums: np.ndarray, met: np.ndarray, calm: np.ndarray) -> None:
        """Take and clear the sums of the columns that have enough values."""
        if len(met):
            np.bitwise_or.at(self.known, met >> 3, (1 << (met & 7)).astype(np.uint8))
            self.revision += 1
        full, settled = sums[PRESENT] >= ROUND_VALUES, self.round == SETTLED
        self.level += sums * (full & settled & calm)
        if np.count_nonzero(learning := full & ~settled):
            self._place(sums, learning)
        sums *= ~full

    def move_fences(self, columns: np.ndarray, shares: np.ndarray) -> None:
        """`shares` [columns, BINS] shows counters and clocks, which leave their bins behind."""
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
        self.round[columns], self.centre[columns], self.level[:, columns] = ROUGH, 0, 0
        if with_fences:
            self.fences[:, columns] = np.nan
        self.known.reshape(-1, CATEGORY_BITS // 8)[np.isin(self.texts, columns)] = 0
        self.revision += 1

    def _place(self, sums: np.ndarray, learning: np.ndarray) -> None:
        level, rough = Level.of(sums, self.centre), self.round == ROUGH
        # A spread much under the last round's, or the mean, is lost in the rounding of the sums.
        least = np.where(rough, 1e-7, 1e-14) * np.abs(level.mean) + 1e-6 * self.scale * ~rough
        moving = learning & (2 * sums[COUNT] > sums[PRESENT])
        np.copyto(self.centre, level.mean, where=moving)
        np.copyto(self.scale, np.maximum(level.sd, least), where=moving)
        goes_on = rough | (moving & (level.sd < least))
        np.copyto(self.round, np.where(goes_on, self.round + 1, SETTLED), where=learning)
        self.revision += 1
