"""What has happened to a stream, in numbers."""

from typing import Any

from msgspec import Struct, field, structs

WARM_UP = 100


class Accuracy(Struct, array_like=True):
    """Prequential accuracy from the 101st event on. A null prediction is wrong."""

    scored: int = 0
    correct: int = 0

    def add(self, position: int, right: bool, weight: int = 1) -> None:
        """Score the event that had `position` events before it. Weight -1 takes that back."""
        if position >= WARM_UP:
            self.scored += weight
            self.correct += weight * right

    def extend(self, rights: list[bool]) -> None:
        """For events that are past the warm-up."""
        self.scored += len(rights)
        self.correct += sum(rights)

    @property
    def value(self) -> float | None:
        return self.correct / self.scored if self.scored else None


class Counts(Struct, array_like=True):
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

    def summary(self) -> dict[str, Any]:
        return structs.asdict(self) | {"accuracy": self.accuracy.value}
