"""The records of a stream's keys, which live on disk and are in RAM only while they are in use."""

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import compiled
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction

BUCKETS = 128  # by the first byte of an address, which has 7 bits
SWEEPS_PER_WAIT = 4  # so an idle record outstays its wait by at most a quarter
SWEPT_AT_ONCE = 50_000  # records, or twice as many as were written


class SweepState(Struct, array_like=True):
    """How far the search for idle records has come."""

    records: int = 0  # that are stored
    bucket: int = 0
    clock_s: float = 0  # up to which the sweeps that were due have been made


class KeyTable:
    """Maps the addresses of keys, which are hashes of their values, to rows of `records`.

    Records are read when they are first asked for, and all are written back by `save`. A record
    that is new, or narrower than the others, is filled with zeros.
    """

    def __init__(self, transaction: StateTransaction, stream: str, state: SweepState) -> None:
        self._namespace = StateNamespace(transaction, Section.KEYS, stream)
        self._state = state
        self._held = 0
        self.records = np.zeros((0, 0))
        self._addresses = np.zeros(0, np.uint64)  # of those rows
        self._index = np.zeros(0, np.int32)  # see `_find_rows`

    def __len__(self) -> int:
        """How many records are in RAM."""
        return self._held

    def places(self, addresses: np.ndarray, width: int) -> np.ndarray:
        """The row of each address's record. The address 0 stands for no record, and gets -1."""
        held = self._held
        if held + addresses.size > len(self.records) or width > self.records.shape[1]:
            self._resize(2 * held + addresses.size, width)
        rows = np.empty(addresses.shape, int)
        self._held = _find_rows(self._index, self._addresses, held, addresses.ravel(), rows.ravel())
        if self._held > held:
            stored = self._namespace.get_many(self._addresses[held : self._held].tolist())
            self._state.records += stored.count(b"")
            joined = b"".join([each.ljust(8 * width, b"\0") for each in stored])
            self.records[held : self._held] = np.frombuffer(joined).reshape(-1, width)
        return rows

    def save(self) -> int:
        """Write the records back, and return how many there were. One of all zeros is deleted."""
        records = self.records[: len(self)]
        is_used = (np.count_nonzero(records, axis=1) > 0).tolist()
        self._state.records -= is_used.count(False)
        addresses = self._addresses[: len(self)].tolist()
        for address, record, stays in zip(addresses, records, is_used, strict=True):
            self._namespace.put_packed(record.tobytes() if stays else None, address)
        self._held = 0
        self._resize(0, 0)
        return len(records)

    def shrink(self) -> bool:
        """Delete a bucket, unless one step could delete all that is left. Returns whether so."""
        state = self._state
        self.save()
        if state.records <= SWEPT_AT_ONCE:
            return True
        for address, _ in self._namespace.unchanged(bytes([state.bucket])):
            self._namespace.delete(address)
            state.records -= 1
        state.bucket = (state.bucket + 1) % BUCKETS
        return False

    def sweep(self, clock_s: float, idle_s: float, seen_field: int, written: int) -> None:
        """Delete some of the records whose `seen_field` is more than `idle_s` before the clock.

        Such a record counts as empty already, so it makes no difference when it goes.
        """
        state = self._state
        cycle_s = idle_s / SWEEPS_PER_WAIT
        state.clock_s = max(state.clock_s, clock_s - cycle_s)
        is_small = state.records <= SWEPT_AT_ONCE
        turn_s = cycle_s if is_small else cycle_s / BUCKETS
        budget = max(SWEPT_AT_ONCE, 2 * written)
        while budget > 0 and state.clock_s <= clock_s - turn_s:
            stored = self._namespace.unchanged(b"" if is_small else bytes([state.bucket]))
            for address, record in stored:
                budget -= 1
                if clock_s - memoryview(record).cast("d")[seen_field] > idle_s:
                    self._namespace.delete(address)
                    state.records -= 1
            state.bucket = (state.bucket + 1) % BUCKETS
            state.clock_s += turn_s

    def _resize(self, rows: int, width: int) -> None:
        old = self.records[: self._held]
        addresses = self._addresses[: self._held]
        self.records = np.zeros((rows, width))
        self._addresses = np.zeros(rows, np.uint64)
        self._index = np.zeros(2 << rows.bit_length(), np.int32)
        if len(old):
            self.records[: len(old), : old.shape[1]] = old
            _find_rows(self._index, self._addresses, 0, addresses, np.empty(len(old), int))


@compiled
def _find_rows(
    index: np.ndarray, known: np.ndarray, count: int, addresses: np.ndarray, rows: np.ndarray
) -> int:
    """Find the addresses among the first `count` of `known`, or add them. Returns the new count.

    `index` is a hash table with linear probing, of 1 more than each row. Its size is a power of 2.
    """
    for at, address in enumerate(addresses):
        place = np.int64(address) & (len(index) - 1)
        while index[place] and known[index[place] - 1] != address:
            place = (place + 1) & (len(index) - 1)
        if address and not index[place]:
            known[count] = address
            count += 1
            index[place] = count
        rows[at] = index[place] - 1
    return count
