"""The lifetime counters of a stream."""

from typing import Any

from msgspec import Struct, field, structs

# A prediction is `warming_up` until the stream has learned so many labels. It is the warm-up of
# Lourenço et al., "In-context Learning of Evolving Data Streams with Tabular Foundational Models".
WARM_UP = 100


class Accuracy(Struct, array_like=True):
    """The test-then-train (prequential) accuracy of the predictions after the warm-up."""

    scored: int = 0
    correct: int = 0

    def add(self, right: bool, weight: int = 1) -> None:
        """Count one prediction. A weight of -1 takes it back, for a corrected label."""
        self.scored += weight
        self.correct += weight * right

    def extend(self, rights: list[bool]) -> None:
        self.scored += len(rights)
        self.correct += sum(rights)

    @property
    def value(self) -> float | None:
        return self.correct / self.scored if self.scored else None


class Counts(Struct, array_like=True):
    """How many of a stream's records have met each fate. They are stored by position."""

    events: int = 0
    labels_seen: int = 0
    pending: int = 0
    early_labels: int = 0
    duplicates: int = 0
    corrections: int = 0
    expired_events: int = 0
    expired_labels: int = 0
    late_labels: int = 0
    accuracy: Accuracy = field(default_factory=Accuracy)
    held_labels: int = 0
    assumed_labels: int = 0
    imported: int = 0
    forgotten: int = 0
    warming_up: int = 0
    replaced: int = 0
    dropped_features: int = 0
    replaced_labels: int = 0

    def summary(self) -> dict[str, Any]:
        return structs.asdict(self) | {"accuracy": self.accuracy.value}
