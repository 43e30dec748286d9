"""`new_class`."""

from msgspec import Struct, field

from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Episode
from icsl_stream.drift.monitor import Bucket, Pace
from icsl_stream.drift.notice import NAMED_IN_FIGURES, EventMark, Notice, listed, percent

# A young stream is still meeting its classes, until so many labels in a row bring none.
SETTLING_LABELS = 200
SECOND_CLASS_LABELS = 3000  # every stream needs one, and it may be rare
BUCKET = Bucket(3, 20_000)


class NewClass(Struct, array_like=True):
    """Classes that share an alert."""

    since: EventMark
    row: int
    labels: dict[int, int] = {}  # so far, by class
    number: int = 0
    told_at: int = 0

    @property
    def episode(self) -> Episode:
        return Episode("new_class", self.number, self.since)


class NewClasses(Struct, array_like=True):
    last_row: int | None = 0  # that brought a class; None once the stream has settled
    waiting: NewClass | None = None  # for the cooldown to pass
    told: list[NewClass] = []
    opened: int = 0
    pace: Pace = field(default_factory=Pace)

    @property
    def arrivals(self) -> list[NewClass]:
        return [*self.told, self.waiting] if self.waiting else self.told

    def meet(self, label: int, row: int, mark: EventMark) -> None:
        if self.last_row is not None:
            needed = SECOND_CLASS_LABELS if label == 1 else SETTLING_LABELS
            if not label or row - self.last_row < needed:
                self.last_row = row
                return
        self.last_row, self.waiting = None, self.waiting or NewClass(mark, row)
        self.waiting.labels[label] = 0

    def keep(self, kept: list[int]) -> list[Notice]:
        """Drop all but the `kept` classes, and number those from 0."""
        numbers = {old: new for new, old in enumerate(kept)}
        for arrival in self.arrivals:
            counts = arrival.labels.items()
            arrival.labels = {numbers[label]: count for label, count in counts if label in numbers}
        if self.waiting and not self.waiting.labels:
            self.waiting = None
        over = [arrival for arrival in self.told if not arrival.labels]
        self.told = [arrival for arrival in self.told if arrival.labels]
        return [arrival.episode.dropped("classes") for arrival in over]

    def count(self, label: int, row: int, names: list[str]) -> list[Notice]:
        """Only needed while there are arrivals."""
        for arrival in self.arrivals:
            if label in arrival.labels:
                arrival.labels[label] += 1
        notices = []
        if self.told and row - self.told[0].told_at >= WINDOW * WINDOWS_TO_NORMAL:
            notices.append(_follow_up(self.told.pop(0), row, names))
        if self.waiting and self.pace.allows(row, BUCKET):
            arrival, self.waiting = self.waiting, None
            self.opened += 1
            arrival.number, arrival.told_at = self.opened, row
            self.told.append(arrival)
            notices.append(_alert(arrival, names))
        return notices


def _alert(arrival: NewClass, names: list[str]) -> Notice:
    new = [names[label] for label in arrival.labels]
    what = "a new class" if len(new) == 1 else "new classes"
    message = (
        f"The labels have {what}, {listed([*map(repr, new)])}, "
        f"from {arrival.since} on, after {arrival.row:,} labels without."
    )
    classes = [{"name": name} for name in new[:NAMED_IN_FIGURES]]
    return arrival.episode.alert(message, classes=classes, labels_before=arrival.row)


def _follow_up(arrival: NewClass, row: int, names: list[str]) -> Notice:
    labels = row + 1 - arrival.row
    shares = [(names[label], count / labels) for label, count in arrival.labels.items()]
    parts = listed([f"{name!r} has had {percent(share)}" for name, share in shares])
    message = f"Of the {labels:,} labels since {arrival.since}, {parts}. That now counts as normal."
    classes = [{"name": name, "share_now": round(share, 5)} for name, share in shares]
    figures = {"classes": classes[:NAMED_IN_FIGURES], "labels_since": labels}
    return arrival.episode.follow_up("new_normal", message, **figures)
