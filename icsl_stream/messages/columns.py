"""A stream's columns, and features as a vector over them."""

import struct
from array import array
from collections.abc import Iterable, Mapping
from math import isnan, nan
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np

from icsl_stream.errors import BadRecordError
from icsl_stream.messages.features import Features

Column = tuple[str, bool]  # the feature's name, and whether the column holds text
LONGEST_KEPT_TEXT = 100  # characters; longer text is prose, and would fill the disk
GAP = array("d", [nan]).tobytes()


class Columns:
    """Columns in order of discovery.

    A feature that brings both numbers and text gets a column for each, so no column ever
    changes type. Text is kept as its hash, so there is no vocabulary to grow.
    """

    def __init__(self, known: list[Column], limit: int) -> None:
        self.known: list[Column] = []
        self._numbers: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._limit = limit
        self._add(known)

    def encode(self, features: Mapping[str, Any]) -> bytes | None:
        """Float64 values without trailing gaps, or None if a column is yet to be discovered."""
        if len(features) == len(self.known) > 1:
            try:  # most events fill every column, which can be read in one go
                values = list(self._in_order(features))
                for at in self._texts.values():
                    values[at] = crc32(values[at].encode())
                return self._pack(*values)
            except (KeyError, AttributeError, struct.error):
                pass
        values = [nan] * len(self.known)
        try:
            for name, value in features.items():
                if isinstance(value, str):
                    values[self._texts[name]] = crc32(value.encode())
                else:
                    values[self._numbers[name]] = value
        except KeyError:
            return None
        while values and values[-1] is nan:
            values.pop()
        return array("d", values).tobytes()

    def discover(self, features: Features) -> bytes:
        """Encode, after adding the columns that are new."""
        while (vector := self.encode(features)) is None:
            self._add(self._new([features]))
        return vector

    def check_all(self, rows: Iterable[Features]) -> None:
        self._new(rows)

    def texts(self, features: Features) -> tuple[str, ...]:
        """What `decode` needs besides the vector."""
        if not self._texts:
            return ()
        values = features.values()
        return tuple([v for v in values if type(v) is str and len(v) <= LONGEST_KEPT_TEXT])

    def decode(self, x: np.ndarray, texts: Iterable[str]) -> Features:
        """A category whose text was not kept is named by its hash."""
        named = {crc32(text.encode()): text for text in texts}
        return {
            name: named.get(value, f"#{int(value):08x}") if is_text else value
            for (name, is_text), value in zip(self.known, x.tolist(), strict=False)
            if not isnan(value)
        }

    def _new(self, rows: Iterable[Features]) -> list[Column]:
        needed = {(name, isinstance(value, str)) for row in rows for name, value in row.items()}
        new = sorted(needed.difference(self.known))  # sorted, so key order does not matter
        if new and len(self.known) + len(new) > self._limit:
            raise BadRecordError(
                f"{len(new)} new features, such as {new[0][0]!r}, would pass the limit of "
                f"{self._limit} for a stream (max_features)"
            )
        return new

    def _add(self, columns: list[Column]) -> None:
        for name, is_text in columns:
            (self._texts if is_text else self._numbers)[name] = len(self.known)
            self.known.append((name, is_text))
        if self.known:
            self._in_order = itemgetter(*(name for name, _ in self.known))
            self._pack = struct.Struct(f"{len(self.known)}d").pack
