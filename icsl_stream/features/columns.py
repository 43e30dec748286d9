"""Encodes named features as a numeric vector with one position for each of a stream's columns."""

import struct
from array import array
from collections.abc import Callable, Iterable
from functools import lru_cache
from math import isnan, nan
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np

from icsl_stream.features.reader import Features, category_key

Column = tuple[str, bool]  # the feature's name, and whether the column holds text

LONGEST_KEPT_TEXT = 100  # characters; longer text is prose, and would fill the disk
GAP = array("d", [nan]).tobytes()  # a missing value, as it stands in an encoded vector


def text_hash(text: str) -> int:
    return crc32(text.encode())


@lru_cache(1 << 14)
def _short_category_code(text: str) -> int:
    return text_hash(category_key(text))


def category_code(text: str) -> int:
    """The number that stands for a category in a vector. All its spellings have the same."""
    return _short_category_code(text) if len(text) <= LONGEST_KEPT_TEXT else text_hash(text)


class Columns:
    """The columns of one stream's vectors, in the order in which they first appeared.

    A feature that brings both numbers and text gets a column for each, so no column ever changes
    its type. Text is encoded by the hash function `code`, so there is no vocabulary that could
    grow. A missing value is NaN.

    >>> columns = Columns([("amount", False), ("country", True)])
    >>> vector = columns.encode({"amount": 5, "country": "pt"})
    >>> vector == columns.encode({"country": "PT", "amount": 5.0})
    True
    """

    def __init__(self, known: Iterable[Column], code: Callable[[str], int] = category_code) -> None:
        self.known: list[Column] = []
        self.code = code
        self._number_columns: dict[str, int] = {}
        self._text_columns: dict[str, int] = {}
        self.add(known)

    def encode(self, features: Features) -> bytes | None:
        """The features as packed float64 values, or None if a feature has no column yet.

        Missing values at the end are left off, so a vector stays valid when columns are added.
        """
        if len(features) == len(self.known) > 1:
            try:  # most events fill every column, which can be read in one go
                values: list[Any] = list(self._values_in_order(features))
                for at in self._text_columns.values():
                    values[at] = self.code(values[at] + "")  # a number raises TypeError
                return self._pack(*values)
            except (KeyError, TypeError, struct.error):
                pass
        values = [nan] * len(self.known)
        try:
            for name, value in features.items():
                if isinstance(value, str):
                    values[self._text_columns[name]] = self.code(value)
                else:
                    values[self._number_columns[name]] = value
        except KeyError:
            return None
        while values and values[-1] is nan:
            values.pop()
        return array("d", values).tobytes()

    def place_of(self, name: str, value: float | str) -> int | None:
        """The number of the column that holds this value of this feature, if there is one."""
        return (self._text_columns if isinstance(value, str) else self._number_columns).get(name)

    def lacking(self, features: Features) -> list[Column]:
        """The columns that must be added before these features can be encoded.

        They are sorted, so that the order of a record's keys plays no part.
        """
        new = (each for each in features.items() if self.place_of(*each) is None)
        return sorted((name, isinstance(value, str)) for name, value in new)

    def add(self, columns: Iterable[Column]) -> None:
        for name, is_text in columns:
            (self._text_columns if is_text else self._number_columns)[name] = len(self.known)
            self.known.append((name, is_text))
        if self.known:
            self._values_in_order = itemgetter(*map(itemgetter(0), self.known))
            self._pack = struct.Struct(f"{len(self.known)}d").pack

    def keep(self, kept: list[int]) -> None:
        """Remove all columns but those with these numbers."""
        columns = [self.known[at] for at in kept]
        self.known.clear()
        self._number_columns.clear()
        self._text_columns.clear()
        self.add(columns)

    def texts(self, features: Features) -> tuple[str, ...]:
        """The text values of the features, which `decode` needs since a vector has only hashes."""
        if not self._text_columns:
            return ()
        values = features.values()
        return tuple([v for v in values if type(v) is str and len(v) <= LONGEST_KEPT_TEXT])

    def decode(self, x: np.ndarray, texts: Iterable[str]) -> Features:
        """The features that the vector `x` encodes.

        A category that is not among `texts` is named by its hash.
        """
        text_of_code = {self.code(text): text for text in texts}
        return {
            name: text_of_code.get(value, f"#{int(value):08x}") if is_text else value
            for (name, is_text), value in zip(self.known, x.tolist(), strict=False)
            if not isnan(value)
        }
