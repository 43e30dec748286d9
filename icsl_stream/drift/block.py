"""The events of the block under way, as counts and sums."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift import moments
from icsl_stream.drift.bins import BINS, CATEGORY_BITS, SETTLED, Bins
from icsl_stream.drift.notice import Mark

# A feature's signals are its bins, and these.
REPEATS, UNKNOWN, MISSING, PRESENT = range(BINS, SIGNALS := BINS + 4)


def _hashes(x: np.ndarray) -> np.ndarray:
    """Ten bits for each value: enough to see it come again, and too few to recover it."""
    return (x.view(np.uint64) * _MIXER >> _SHIFT).astype(np.int16)


_MIXER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(54)
_GAP_HASH = _hashes(np.array([np.nan]))[0]


class Plan:
    """How to count a block. Sums cost more than counts, so only the `summed` columns get them."""

    def __init__(self, bins: Bins, summed: np.ndarray) -> None:
        self.edges, self.texts = bins.edges(), bins.texts
        self.first_bits = np.arange(len(bins.texts)) * CATEGORY_BITS
        self.unknown = np.unpackbits(~bins.known, bitorder="little").view(bool)
        self.unknown[_GAP_HASH::CATEGORY_BITS] = False
        self.learning_texts = np.flatnonzero(bins.round[bins.texts] < SETTLED)
        self.summed = np.flatnonzero(summed)
        self.centre, self.reach = bins.centre[self.summed], bins.reach()[self.summed]


class Block(Struct, array_like=True):
    """Written at every step, so it is small: 12 bytes for a column, and the sums in use."""

    events: int = 0
    first: Mark = field(default_factory=Mark)
    # For each column: the values over each edge, those that repeat, and unknown categories.
    counts: np.ndarray = field(default_factory=lambda: np.zeros((UNKNOWN + 1, 0), np.uint8))
    last: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))  # hashes
    met: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # bits to learn
    summed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: np.ndarray = field(default_factory=lambda: np.zeros((moments.SUMS, 0)))

    def __post_init__(self) -> None:
        self.counts = self.counts.copy()

    def grow(self, width: int) -> None:
        room = 0, width - len(self.last)
        self.counts = np.pad(self.counts, ((0, 0), room))
        self.last = np.pad(self.last, room, constant_values=_GAP_HASH)

    def all_sums(self) -> np.ndarray:
        sums = np.zeros((moments.SUMS, len(self.last)))
        sums[:, self.summed] = self.sums
        return sums

    def keep_sums(self, sums: np.ndarray, columns: np.ndarray) -> None:
        self.summed, self.sums = columns, sums[:, columns]

    def add(self, x: np.ndarray, plan: Plan) -> None:
        """A quiet worker calls this for every event, so each NumPy call here counts."""
        hashes = np.concatenate([self.last[None], _hashes(x)])
        flags = np.zeros((len(x), *self.counts.shape), bool)
        np.greater(x[:, None], plan.edges, flags[:, :BINS])
        np.logical_and(hashes[1:] == hashes[:-1], flags[:, 0], flags[:, REPEATS])
        if len(plan.texts):
            bits = hashes[1:].take(plan.texts, 1) + plan.first_bits
            flags[:, UNKNOWN, plan.texts] = unknown = plan.unknown.take(bits)
            if len(learning := plan.learning_texts):
                self.met = np.union1d(self.met, bits[:, learning][unknown[:, learning]])
        self.counts += np.add.reduce(flags.view(np.uint8), 0, np.uint8)
        self.last = hashes[-1]
        if np.count_nonzero(flags[:, 0].take(plan.summed, 1)):
            self.sums = moments.added(self.sums, x.take(plan.summed, 1), plan.centre, plan.reach)

    def signals(self, settled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hits and trials, as [columns, SIGNALS]."""
        hits, trials = np.empty((2, SIGNALS, len(self.last)), np.float32)
        present = self.counts[0]
        hits[:MISSING], hits[MISSING], hits[PRESENT] = self.counts, self.events - present, present
        hits[: BINS - 1] -= self.counts[1:BINS]
        hits[:MISSING] *= settled
        trials[:MISSING], trials[MISSING:] = present * settled, self.events
        return hits.T.copy(), trials.T.copy()

    def clear(self) -> None:
        self.events, self.met = 0, self.met[:0]
        self.counts[:] = 0

    def forget(self, event_id: str) -> None:
        """A sum over one value is that value, and it may be this event's."""
        self.first.forget(event_id)
        self.sums = np.where(self.sums[moments.NONZERO] == 1, 0, self.sums)
