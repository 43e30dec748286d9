"""Counts the events of the current block into each feature's signals."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift import moments
from icsl_stream.drift.bins import BINS, CATEGORY_BITS, FENCES, SETTLED, Bins
from icsl_stream.drift.notice import EventMark

# A column's first signals are the shares of its bins. The others are the shares of its values that
# are beyond a fence, equal to the value before, or an unknown category, and the shares of the
# events that lack it and that have it.
FAR_BELOW, FAR_ABOVE, NEAR_ZERO, REPEATS, UNKNOWN, MISSING, PRESENT = range(BINS, BINS + 7)
FAR = (FAR_BELOW, FAR_ABOVE, NEAR_ZERO)
SIGNALS = PRESENT + 1
# What is counted is cheaper than the signals: for each edge and fence the values above it, and then
# the repeated values and the unknown categories.
_REPEATED, _UNKNOWN, _COUNTS = range(BINS + FENCES, BINS + FENCES + 3)


def _hashes(x: np.ndarray) -> np.ndarray:
    """A 10-bit hash of each value: enough to see it come again, and too little to recover it."""
    return (x.view(np.uint64) * _MIXER >> _SHIFT).astype(np.int16)


# Fibonacci hashing: multiply by 2**64 over the golden ratio, and keep the top bits.
_MIXER = np.array(0x9E3779B97F4A7C15, np.uint64)
_SHIFT = np.array(54, np.uint64)
_MISSING_HASH = _hashes(np.array([np.nan]))[0]


def _hits_from_counts() -> np.ndarray:
    """The matrix [SIGNALS, _COUNTS] that turns a column's counts into its signals' hits."""
    over = np.eye(_COUNTS, dtype=np.float32)
    bins = [*(over[: BINS - 1] - over[1:BINS]), over[BINS - 1]]
    low, high, under_zero, over_zero = over[BINS:_REPEATED]
    fences = over[0] - low, high, under_zero - over_zero
    return np.array([*bins, *fences, over[_REPEATED], over[_UNKNOWN], -over[0], over[0]])


_HITS = _hits_from_counts()


class BinLayout:
    """The arrays that counting needs, computed once from `Bins` and valid until they change."""

    def __init__(self, bins: Bins) -> None:
        self.revision = bins.revision
        self.edges = bins.edges()[:, None]
        self.centre = bins.centre
        self.reach = bins.reach()
        # A lookup table with a page of `CATEGORY_BITS` entries for each text column, and one page
        # of False that all numeric columns share.
        unknown = np.unpackbits(~bins.known, bitorder="little").view(bool)
        self.unknown = np.append(unknown, np.zeros(CATEGORY_BITS, bool))
        self.unknown[_MISSING_HASH::CATEGORY_BITS] = False
        self.pages = np.full(len(bins.round), len(unknown))
        self.pages[bins.texts] = np.arange(0, len(unknown), CATEGORY_BITS)
        self.learning_texts = bins.texts[bins.round[bins.texts] < SETTLED]
        # [signals, columns]: whether the bins or fences behind a signal have been learned.
        self.tested = np.tile(bins.round == SETTLED, (MISSING, 1))
        self.tested[FAR_BELOW:REPEATS] &= bins.fences[0] == bins.fences[0]


class FeatureBlock(Struct, array_like=True):
    """The counts and sums of the events in the current block.

    It is stored at every step, so it is kept small: 16 bytes for each column, and sums only for the
    columns that need them.
    """

    events: int = 0
    first: EventMark = field(default_factory=EventMark)
    # [_COUNTS, columns].
    counts: np.ndarray = field(default_factory=lambda: np.zeros((_COUNTS, 0), np.uint8))
    # The hash of each column's last value.
    last: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    # New category bits, for `Bins.learn`.
    seen_bits: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    # The columns that `sums` has.
    summed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: np.ndarray = field(default_factory=lambda: np.zeros((moments.SUMS, 0)))

    def __post_init__(self) -> None:
        self.counts = self.counts.copy()

    def grow(self, width: int) -> None:
        padding = 0, width - len(self.last)
        self.summed = np.append(self.summed, range(len(self.last), width)).astype(np.int64)
        self.sums = np.pad(self.sums, ((0, 0), padding))
        self.counts = np.pad(self.counts, ((0, 0), padding))
        self.last = np.pad(self.last, padding, constant_values=_MISSING_HASH)

    def keep(self, columns: list[int], texts: np.ndarray) -> None:
        """Drop all other columns. `texts` has the text columns, by their old numbers."""
        text_stays = np.isin(texts, columns)
        page, bit = np.divmod(self.seen_bits, CATEGORY_BITS)
        new_page = text_stays.cumsum() - 1
        self.seen_bits = (new_page[page] * CATEGORY_BITS + bit)[text_stays[page]]
        sum_stays = np.isin(self.summed, columns)
        self.summed = np.searchsorted(columns, self.summed[sum_stays])
        self.sums = self.sums.compress(sum_stays, 1)
        self.counts = self.counts.take(columns, 1)
        self.last = self.last[columns]

    def all_sums(self) -> np.ndarray:
        """The sums as [SUMS, columns], with zeros for the columns that are not summed."""
        sums = np.zeros((moments.SUMS, len(self.last)))
        sums[:, self.summed] = self.sums
        return sums

    def add(self, x: np.ndarray, layout: BinLayout) -> None:
        """Count the events `x` [events, columns].

        A worker with little traffic calls this for every event, so it makes as few NumPy calls as
        it can.
        """
        hashes = _hashes(x)
        flags = np.empty((_COUNTS, *x.shape), bool)
        present = flags[0]
        unknown = flags[_UNKNOWN]
        bits = hashes + layout.pages
        np.greater(x, layout.edges, flags[:_REPEATED])
        layout.unknown.take(bits, out=unknown, mode="clip")  # the mode that needs no buffer
        before = np.concatenate([self.last[None], hashes[:-1]]) if len(x) > 1 else self.last
        np.logical_and(hashes == before, present, flags[_REPEATED])
        ones = flags.view(np.uint8)
        self.counts += ones.sum(1, np.uint8) if len(x) > 1 else ones[:, 0]
        self.last = hashes[-1]
        if len(learning := layout.learning_texts):
            self.seen_bits = np.union1d(self.seen_bits, bits[:, learning][unknown[:, learning]])
        if len(summed := self.summed) and np.count_nonzero(present.take(summed, 1)):
            centre = layout.centre[summed]
            reach = layout.reach[summed]
            self.sums = moments.added(self.sums, x.take(summed, 1), centre, reach)

    def signals(self, layout: BinLayout) -> tuple[np.ndarray, np.ndarray]:
        """The hits and the trials of each signal, both as [columns, SIGNALS]."""
        hits = _HITS @ self.counts
        trials = np.empty((SIGNALS, len(self.last)), np.float32)
        hits[MISSING] += self.events
        hits[:MISSING] *= layout.tested
        trials[:MISSING] = self.counts[0] * layout.tested
        trials[MISSING:] = self.events
        return hits.T.copy(), trials.T.copy()

    def clear(self, sums: np.ndarray, wanted: np.ndarray) -> None:
        """Start the next block.

        Sums cost more than counts, so they are kept only for the `wanted` columns, and for those
        whose `sums` have not been used yet.
        """
        self.summed = (wanted | (sums[moments.PRESENT] > 0)).nonzero()[0]
        self.sums = sums.take(self.summed, 1)
        self.events = 0
        self.seen_bits = self.seen_bits[:0]
        self.counts[:] = 0

    def forget(self, event_id: str) -> None:
        """Erase the event's id, and any sum over a single value, which could be the event's."""
        self.first.forget(event_id)
        self.sums = np.where(self.sums[moments.NONZERO] == 1, 0, self.sums)
