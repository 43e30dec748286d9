"""A stream's layout of history features, and how it changes with the stream's keys and classes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, structs

from icsl_stream.constants import LabelValue
from icsl_stream.features.classes import class_key
from icsl_stream.features.columns import Column, text_hash
from icsl_stream.features.history import survey
from icsl_stream.features.history.layout import MAX_CLASSES, ClassSlot, Layout

KeyNames = tuple[str, ...]

OFF: list[KeyNames] = [()]  # as the setting for a stream that is to have no keys at all
RETRY_FACTOR = 4  # a dropped key may be tried again once the stream is so many times as long
LONGEST_RETRY = 2_000_000  # events
KEPT_LAYOUTS = 64  # an event from before them is learned without its history


class HistoryPlan(Struct, array_like=True):
    """The present layout, and what is needed of the earlier ones. It seldom changes."""

    layout: Layout = Layout()
    past_codes: dict[int, np.ndarray] = {}  # of earlier layouts, by their versions
    last_id: int = 0
    dropped: list[tuple[KeyNames, int]] = []  # keys, and from which event they may return
    setting: list[KeyNames] | None = None  # the keys as the settings last named them
    revision: int = 0  # counts the changes to any of these

    def slot_of(self, label: LabelValue) -> int:
        """The slot of the label's class, or `MAX_CLASSES` if it has none."""
        return self.layout.slots.get(_name_hash(label), MAX_CLASSES)

    def slots_of(self, labels: Sequence[LabelValue]) -> np.ndarray:
        return np.array(list(map(self.slot_of, labels)), int)

    def lacks_class(self, label: LabelValue) -> bool:
        """Whether the label's class has no slot, and could have one."""
        layout = self.layout
        if not layout.version or _name_hash(label) in layout.slots:
            return False
        return len(layout.classes) < MAX_CLASSES or None in layout.slots

    def add_class(self, label: LabelValue) -> None:
        self._fill_slot(self.layout.slots.get(None, len(self.layout.classes)), _name_hash(label))

    def keep_classes(self, slots: Collection[int]) -> None:
        """Free all other slots. Their labels have been taken back, so their sums are zero."""
        for slot, each in enumerate(self.layout.classes):
            if slot not in slots and each.name_hash is not None:
                self._fill_slot(slot, None)

    def revise(
        self,
        profiles: list[survey.Profile],
        worth: Mapping[int, float],
        setting: list[KeyNames] | None,
        events: int,
    ) -> list[str]:
        """Choose the columns and keys after a survey. Returns the setting's unknown features.

        `worth` is that of the present keys, by their ids. Without a `setting`, keys are found.
        """
        layout = self.layout
        present = [key.names for key in layout.keys if key.names]
        known = {each.name for each in profiles}
        if setting is None:
            left_out = [names for names, until in self.dropped if until > events]
            left_out += [key.names for key in survey.weak_keys(layout, worth)]
            kept = [names for names in present if names not in left_out]
            wanted = survey.found_keys(kept, left_out, profiles)
        else:
            wanted = [names for names in setting if names and known.issuperset(names)]
        until = min(RETRY_FACTOR * events, events + LONGEST_RETRY)
        dropped = dict(self.dropped) | dict.fromkeys(present, until)
        self.dropped = [each for each in dropped.items() if each[0] not in wanted]
        self.setting = setting
        self.revision += 1

        columns = survey.tracked_columns(layout, profiles, self._ids())
        if setting == OFF:
            layout = structs.replace(layout, keys=())
        else:
            layout = survey.with_keys(layout, wanted, profiles, self._ids())
        layout = structs.replace(layout, columns=columns)
        if layout != self.layout or not layout.version:
            self._adopt(layout)
        return sorted({name for names in setting or () for name in names} - known)

    def keep_columns(self, columns: list[Column]) -> None:
        """Drop all that names a feature which is not among these."""
        names = {name for name, _ in columns}
        if (dropped := [e for e in self.dropped if names.issuperset(e[0])]) != self.dropped:
            self.dropped = dropped
            self.revision += 1
        if (layout := survey.restricted(self.layout, set(columns))) != self.layout:
            self._adopt(layout)

    def _fill_slot(self, slot: int, name_hash: int | None) -> None:
        classes = list(self.layout.classes)
        classes[slot : slot + 1] = [ClassSlot(next(self._ids()), name_hash)]
        self._adopt(structs.replace(self.layout, classes=tuple(classes)))

    def _ids(self) -> Iterator[int]:
        while True:
            self.last_id += 1
            yield self.last_id

    def _adopt(self, layout: Layout) -> None:
        version = self.layout.version
        self.past_codes[version] = self.layout.codes
        self.past_codes.pop(version - KEPT_LAYOUTS, None)
        self.layout = structs.replace(layout, version=version + 1)
        self.revision += 1


@lru_cache(1024, typed=True)
def _name_hash(label: LabelValue) -> int:
    return text_hash(class_key(label))
