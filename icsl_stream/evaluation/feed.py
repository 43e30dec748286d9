"""Stands between samples and the engine, and keeps what the engine must not know."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from random import Random

from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.labels import Classes


class SampleFeed:
    """Yields samples without their ids, and a seeded share of them without their labels."""

    def __init__(
        self,
        samples: Iterable[Sample],
        max_classes: int,
        missing_labels: float,
        seed: int,
        default_label: str | None = None,
    ) -> None:
        """A row without a label is of the class `default_label`, and so is one that loses it."""
        self._default = default_label
        self._samples, self._missing_labels, self._seed = samples, missing_labels, seed
        # As on a worker, the default label is the first class, and gives that its spelling.
        self._classes = Classes([] if default_label is None else [default_label], max_classes)
        self._truths: list[str | None] = []
        self._ids: list[str | None] = []

    def __iter__(self) -> Iterator[Sample]:
        name_of = lru_cache(4096, typed=True)(self._name_of)
        missing, draw = self._missing_labels, Random(self._seed).random
        for sample in self._samples:
            label = truth = name_of(sample.label)
            self._truths.append(truth)
            self._ids.append(sample.id)
            if missing and draw() < missing:
                label = self._default
            if label != sample.label or sample.id is not None:
                sample = Sample(sample.features, label, None, sample.time_s, sample.label_time_s)
            yield sample

    def take(self, rows: int) -> tuple[list[str | None], list[str | None]]:
        """The true labels and the ids of the oldest rows that were not taken before."""
        taken = self._truths[:rows], self._ids[:rows]
        del self._truths[:rows], self._ids[:rows]
        return taken

    def _name_of(self, label: str | None) -> str | None:
        label = self._default if self._classes.is_missing(label) else label
        return None if label is None else self._classes.names[self._classes.number(label)]
