"""The records of a stream's keys, which live on disk and are in RAM only while they are in use."""

import numpy as np
from msgspec import Struct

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
        self._places = {0: -1}  # the address 0 stands for no record
        self.records = np.zeros((0, 0))

    def __len__(self) -> int:
        """How many records are in RAM."""
        return len(self._places) - 1

    def places(self, addresses: np.ndarray, width: int) -> np.ndarray:
        wanted = addresses.ravel().tolist()
        found = list(map(self._places.get, wanted))
        if None in found or width > self.records.shape[1]:
            self._load([each for each in dict.fromkeys(wanted) if each not in self._places], width)
            found = list(map(self._places.get, wanted))
        return np.array(found, int).reshape(addresses.shape)

    def save(self) -> int:
        """Write the records back, and return how many there were. One of all zeros is deleted."""
        records = self.records[: len(self)]
        is_used = np.count_nonzero(records, axis=1) > 0
        self._state.records -= len(records) - int(is_used.sum())
        addresses = list(self._places)[1:]
        for address, record, stays in zip(addresses, records, is_used.tolist(), strict=True):
            self._namespace.put_packed(record.tobytes() if stays else None, address)
        self._places = {0: -1}
        self.records = np.zeros((0, 0))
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

    def _load(self, addresses: list[int], width: int) -> None:
        held = len(self)
        end = held + len(addresses)
        if end > len(self.records) or width > self.records.shape[1]:
            grown = np.zeros((2 * end, width))
            grown[:held, : self.records.shape[1]] = self.records[:held]
            self.records = grown
        stored = self._namespace.get_many(addresses)
        self._state.records += stored.count(b"")
        joined = b"".join([each.ljust(8 * width, b"\0") for each in stored])
        self.records[held:end] = np.frombuffer(joined).reshape(-1, width)
        self._places.update(zip(addresses, range(held, end), strict=True))
