"""The events of the block under way, as counts and sums."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift import moments
from icsl_stream.drift.bins import BINS, CATEGORY_BITS, FENCES, SETTLED, Bins
from icsl_stream.drift.notice import EventMark

# A feature's signals are its bins, and these.
FAR_BELOW, FAR_ABOVE, NEAR_ZERO, REPEATS, UNKNOWN, MISSING, PRESENT = range(BINS, BINS + 7)
FAR, SIGNALS = (FAR_BELOW, FAR_ABOVE, NEAR_ZERO), PRESENT + 1
# Its counts are of the values over each edge, those that repeat, and unknown categories.
_REPEATED, _UNKNOWN, _COUNTS = range(BINS + FENCES, BINS + FENCES + 3)


def _hashes(x: np.ndarray) -> np.ndarray:
    """Ten bits for each value: enough to see it come again, and too few to recover it."""
    return (x.view(np.uint64) * _MIXER >> _SHIFT).astype(np.int16)


_MIXER, _SHIFT = np.array(0x9E3779B97F4A7C15, np.uint64), np.array(54, np.uint64)
_GAP_HASH = _hashes(np.array([np.nan]))[0]


def _hits_from_counts() -> np.ndarray:
    over = np.eye(_COUNTS, dtype=np.float32)
    bins = [*(over[: BINS - 1] - over[1:BINS]), over[BINS - 1]]
    low, high, under_zero, over_zero = over[BINS:_REPEATED]
    fences = over[0] - low, high, under_zero - over_zero
    return np.array([*bins, *fences, over[_REPEATED], over[_UNKNOWN], -over[0], over[0]])


_HITS = _hits_from_counts()


class BinLayout:
    """The bins, laid out for counting. It holds until they change."""

    def __init__(self, bins: Bins) -> None:
        self.revision = bins.revision
        self.edges, self.centre, self.reach = bins.edges()[:, None], bins.centre, bins.reach()
        # A page for each text column, and a blank one for all the others.
        unknown = np.unpackbits(~bins.known, bitorder="little").view(bool)
        self.unknown = np.append(unknown, np.zeros(CATEGORY_BITS, bool))
        self.unknown[_GAP_HASH::CATEGORY_BITS] = False
        self.pages = np.full(len(bins.round), len(unknown))
        self.pages[bins.texts] = np.arange(0, len(unknown), CATEGORY_BITS)
        self.learning_texts = bins.texts[bins.round[bins.texts] < SETTLED]
        self.tested = np.tile(bins.round == SETTLED, (MISSING, 1))
        self.tested[FAR_BELOW:REPEATS] &= bins.fences[0] == bins.fences[0]


class FeatureBlock(Struct, array_like=True):
    """Written at every step, so it is small: 16 bytes for a column, and the sums in use."""

    events: int = 0
    first: EventMark = field(default_factory=EventMark)
    counts: np.ndarray = field(default_factory=lambda: np.zeros((_COUNTS, 0), np.uint8))
    last: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))  # hashes
    met: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # bits to learn
    summed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: np.ndarray = field(default_factory=lambda: np.zeros((moments.SUMS, 0)))

    def __post_init__(self) -> None:
        self.counts = self.counts.copy()

    def grow(self, width: int) -> None:
        room = 0, width - len(self.last)
        self.summed = np.append(self.summed, range(len(self.last), width)).astype(np.int64)
        self.sums = np.pad(self.sums, ((0, 0), room))
        self.counts = np.pad(self.counts, ((0, 0), room))
        self.last = np.pad(self.last, room, constant_values=_GAP_HASH)

    def keep(self, columns: list[int], texts: np.ndarray) -> None:
        """Drop all other columns. `texts` has the text columns, by their old numbers."""
        text_stays = np.isin(texts, columns)
        page, bit = np.divmod(self.met, CATEGORY_BITS)
        new_page = text_stays.cumsum() - 1
        self.met = (new_page[page] * CATEGORY_BITS + bit)[text_stays[page]]
        sum_stays = np.isin(self.summed, columns)
        self.summed = np.searchsorted(columns, self.summed[sum_stays])
        self.sums = self.sums.compress(sum_stays, 1)
        self.counts = self.counts.take(columns, 1)
        self.last = self.last[columns]

    def all_sums(self) -> np.ndarray:
        sums = np.zeros((moments.SUMS, len(self.last)))
        sums[:, self.summed] = self.sums
        return sums

    def add(self, x: np.ndarray, plan: BinLayout) -> None:
        """A quiet worker calls this for every event, so each NumPy call here counts."""
        hashes, flags = _hashes(x), np.empty((_COUNTS, *x.shape), bool)
        present, unknown, bits = flags[0], flags[_UNKNOWN], hashes + plan.pages
        np.greater(x, plan.edges, flags[:_REPEATED])
        plan.unknown.take(bits, out=unknown, mode="clip")  # the mode that needs no buffer
        before = np.concatenate([self.last[None], hashes[:-1]]) if len(x) > 1 else self.last
        np.logical_and(hashes == before, present, flags[_REPEATED])
        ones = flags.view(np.uint8)
        self.counts += ones.sum(1, np.uint8) if len(x) > 1 else ones[:, 0]
        self.last = hashes[-1]
        if len(learning := plan.learning_texts):
            self.met = np.union1d(self.met, bits[:, learning][unknown[:, learning]])
        if len(summed := self.summed) and np.count_nonzero(present.take(summed, 1)):
            centre, reach = plan.centre[summed], plan.reach[summed]
            self.sums = moments.added(self.sums, x.take(summed, 1), centre, reach)

    def signals(self, plan: BinLayout) -> tuple[np.ndarray, np.ndarray]:
        """Hits and trials, as [columns, SIGNALS]."""
        hits, trials = _HITS @ self.counts, np.empty((SIGNALS, len(self.last)), np.float32)
        hits[MISSING] += self.events
        hits[:MISSING] *= plan.tested
        trials[:MISSING], trials[MISSING:] = self.counts[0] * plan.tested, self.events
        return hits.T.copy(), trials.T.copy()

    def clear(self, sums: np.ndarray, wanted: np.ndarray) -> None:
        """Sums cost more than counts. Only the `wanted` columns get them, and those under way."""
        self.summed = (wanted | (sums[moments.PRESENT] > 0)).nonzero()[0]
        self.sums = sums.take(self.summed, 1)
        self.events, self.met = 0, self.met[:0]
        self.counts[:] = 0

    def forget(self, event_id: str) -> None:
        """A sum over one value is that value, and it may be this event's."""
        self.first.forget(event_id)
        self.sums = np.where(self.sums[moments.NONZERO] == 1, 0, self.sums)
