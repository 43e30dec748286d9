"""Which history features a stream has, and where each stands in an event's vector of them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.features.dates import CALENDAR

NUMBERS_PER_KEY = 3
MAX_CLASSES = 12  # that have label rates and trees; each further one would cost as much again
NO_SLOT = -1

# What `counting` gives for each key, in its order: these, a pair for each number, the count of
# labels, and then the rates for each class but the first.
PACE = ("time since its last event", "usual time between events", "recent pace against usual")
OF_NUMBER = ("{} against usual", "recent {} against usual")
LABEL_COUNT = len(PACE) + NUMBERS_PER_KEY * len(OF_NUMBER)
FIRST_RATE = LABEL_COUNT + 1
RATES = (  # a class's name follows
    "whether the last label was ",
    "in about 4 labels, the rate of ",
    "in about 32 labels, the rate of ",
    "the mean age of its labels ",
    "the long-run rate of ",
)
FEW_CLASSES = 3  # with more, a key gives only its long-run rates, to keep the vector short
MODELS = 3  # whose scores follow the history features; see `models.ensemble.stack.Member`
OWNER_SHIFT = 32  # a feature's code is its key's id above this bit, and its kind below


class TrackedColumn(Struct, array_like=True, frozen=True):
    """One of the stream's own columns, which the long memory keeps."""

    id: int
    name: str
    is_text: bool
    is_category: bool  # text, or whole numbers
    is_amount: bool  # numbers that take many values


class Number(Struct, array_like=True, frozen=True):
    """A numeric feature whose usual value is followed. It is on a log scale from about `unit`."""

    name: str  # empty once the stream no longer has the feature
    unit: float


class Key(Struct, array_like=True, frozen=True):
    """The features whose values share a history. With no `names`, all events share one."""

    id: int
    names: tuple[str, ...]
    numbers: tuple[Number, ...]


class ClassSlot(Struct, array_like=True, frozen=True):
    """A class that is counted. It goes by a hash, since its first label may come before the
    stream's memory has the class."""

    id: int
    name_hash: int | None  # None while the slot is free


class Feature(NamedTuple):
    """One history feature of a layout."""

    code: int  # the same in every layout that has the feature, and never used for another
    place: int  # in the output of `counting`, with all keys side by side
    name: str
    slot: int = NO_SLOT  # of the class whose name follows in `name`, for a label rate


class Layout(Struct, array_like=True, frozen=True, dict=True):
    """A stream's keys and classes, and so the meaning of an event's *history vector*.

    That vector holds the calendar, the history features, and then each model's score for each
    class. All parts have ids, so a vector can be translated into a later layout.

    >>> card = Key(1, ("card",), (Number("amount", 1.0),))
    >>> Layout(keys=(card,)).names({})[7]
    'card: amount against usual'
    """

    version: int = 0
    columns: tuple[TrackedColumn, ...] = ()
    keys: tuple[Key, ...] = ()  # the first is that of the whole stream
    classes: tuple[ClassSlot, ...] = ()

    @cached_property
    def slots(self) -> dict[int | None, int]:
        """The number of each class's slot, by its `name_hash`."""
        return {each.name_hash: slot for slot, each in enumerate(self.classes)}

    @property
    def key_width(self) -> int:
        return FIRST_RATE + len(RATES) * max(0, len(self.classes) - 1)

    @cached_property
    def features(self) -> list[Feature]:
        return [each for at, key in enumerate(self.keys) for each in self._of_key(at, key)]

    @cached_property
    def places(self) -> np.ndarray:
        return np.array([each.place for each in self.features], int)

    @cached_property
    def input_count(self) -> int:
        """The length of a history vector up to the scores."""
        return len(CALENDAR) + len(self.features)

    @cached_property
    def codes(self) -> np.ndarray:
        """The code of each value in a history vector."""
        scores = [-(MODELS * each.id + model) for each in self.classes for model in range(MODELS)]
        features = [each.code for each in self.features]
        return np.array([*range(len(CALENDAR)), *features, *scores], np.int64)

    @cached_property
    def column_codes(self) -> np.ndarray:
        return np.array([each.id << OWNER_SHIFT for each in self.columns], np.int64)

    @cached_property
    def from_labels(self) -> np.ndarray:
        """Per value of a history vector, whether earlier labels have a part in it."""
        found = np.ones(len(self.codes), bool)
        rates = [each.slot != NO_SLOT for each in self.features]
        found[: self.input_count] = [False] * len(CALENDAR) + rates
        return found

    def names(self, class_names: Mapping[int, str]) -> list[str]:
        """The name of each value up to the scores, given the classes' names by slot."""
        return [f"event time ({part})" for part in CALENDAR] + [
            each.name + class_names.get(each.slot, "a new class") * (each.slot != NO_SLOT)
            for each in self.features
        ]

    def _of_key(self, at: int, key: Key) -> Iterator[Feature]:
        owner = key.id << OWNER_SHIFT
        start = at * self.key_width
        prefix = f"{'+'.join(key.names) or 'stream'}: "
        kinds = dict(enumerate(PACE)) | {LABEL_COUNT: "labels so far"} if key.names else {}
        for place, number in enumerate(key.numbers):
            for kind, text in enumerate(OF_NUMBER if number.name else (), len(PACE) + 2 * place):
                kinds[kind] = text.format(number.name)
        for kind, text in kinds.items():
            yield Feature(owner + kind, start + kind, prefix + text)
        if at and not key.names:  # the first key has the stream's rates
            return
        has_many = len(self.slots.keys() - {None}) > FEW_CLASSES
        first = len(RATES) - 1 if key.names and has_many else 0
        for slot, each in enumerate(self.classes[1:], 1):
            for rate in range(first, len(RATES)) if each.name_hash is not None else ():
                place = start + FIRST_RATE + len(RATES) * (slot - 1) + rate
                code = owner + FIRST_RATE + len(RATES) * each.id + rate
                yield Feature(code, place, prefix + RATES[rate], slot)


def places_of(codes: np.ndarray | None, wanted: np.ndarray) -> np.ndarray:
    """The place of each wanted code among `codes`, or -1."""
    places = np.full(len(wanted), -1)
    if codes is not None:
        _, source, target = np.intersect1d(codes, wanted, assume_unique=True, return_indices=True)
        places[target] = source
    return places


def translated(values: np.ndarray, codes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`values` [rows, codes] as [rows, wanted], with NaN for a code that they lack.

    >>> translated(np.array([[1.0, 2.0]]), np.array([7, 8]), np.array([8, 9]))
    array([[ 2., nan]])
    """
    if len(codes) == len(wanted) and (codes == wanted).all():
        return values
    gaps = np.full((len(values), 1), np.nan, values.dtype)
    return np.hstack([values, gaps]).take(places_of(codes, wanted), 1)
