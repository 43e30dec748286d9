"""Where each feature's values are usually found."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.moments import COUNT, PRESENT, SQUARES, SUM, SUMS

EDGES = np.array([-np.inf, -2, -1, -0.3, 0.3, 1, 2, 4])  # each bin's lower one, in sd
BINS = len(EDGES)
CATEGORY_BITS = 1024
ROUGH, TRIMMED, SETTLED = range(3)  # a feature's rounds of learning
ROUND_VALUES = 32
LEVEL_VALUES = 8192  # the memory of the usual level


class Bins(Struct, array_like=True):
    """A number's bins lie around its mean, which a second round finds without the outliers.
    Categories are spread over as many bins by their hash. No single value is kept."""

    round: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scale: np.ndarray = field(default_factory=lambda: np.zeros(0))
    level: np.ndarray = field(default_factory=lambda: np.zeros((SUMS, 0)))  # the usual moments
    texts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # those columns
    known: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # their hashes' bits

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name).copy())

    def grow(self, is_text: list[bool]) -> None:
        room = 0, len(is_text) - len(self.round)
        self.round, self.centre = np.pad(self.round, room), np.pad(self.centre, room)
        self.scale, self.level = np.pad(self.scale, room), np.pad(self.level, ((0, 0), room))
        self.texts = np.flatnonzero(is_text)
        self.known = np.pad(self.known, (0, len(self.texts) * CATEGORY_BITS // 8 - len(self.known)))

    def edges(self) -> np.ndarray:
        """[BINS, columns]"""
        edges = self.centre + EDGES[:, None] * np.maximum(self.scale, 1e-300)
        edges[:, self.texts] = np.arange(BINS)[:, None] * 2**32 / BINS - 0.5
        return edges

    def reach(self) -> np.ndarray:
        return np.where(self.round == TRIMMED, 3 * self.scale, np.inf)

    def learn(self, sums: np.ndarray, met: np.ndarray, calm: np.ndarray) -> None:
        """Take and clear the sums of the columns that have enough values."""
        np.bitwise_or.at(self.known, met >> 3, (1 << (met & 7)).astype(np.uint8))
        full, settled = sums[PRESENT] >= ROUND_VALUES, self.round == SETTLED
        self.level += sums * (full & settled & calm)
        self.level *= LEVEL_VALUES / np.maximum(self.level[COUNT], LEVEL_VALUES)
        if (learning := full & ~settled).any():
            self._place(sums, learning & (2 * sums[COUNT] > sums[PRESENT]))
            self.round += learning
        sums[:, full] = 0

    def restart(self, columns: list[int]) -> None:
        self.round[columns], self.centre[columns], self.level[:, columns] = ROUGH, 0, 0
        self.known.reshape(-1, CATEGORY_BITS // 8)[np.isin(self.texts, columns)] = 0

    def _place(self, sums: np.ndarray, columns: np.ndarray) -> None:
        offset, square = sums[[SUM, SQUARES]][:, columns] / sums[COUNT, columns]
        self.centre[columns] += offset
        # Wide enough that rounding cannot push a constant out of the middle bin.
        rough = self.round[columns] == ROUGH
        least = np.where(rough, 1e-7 * np.abs(offset), 1e-6 * self.scale[columns])
        self.scale[columns] = np.maximum(np.sqrt(np.maximum(square - offset**2, 0)), least)
