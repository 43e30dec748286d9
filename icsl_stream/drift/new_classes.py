"""The monitor that raises `new_class` when a settled stream gets a label of an unseen class."""

from msgspec import Struct, field

from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Episode
from icsl_stream.drift.monitor import RateLimit, TokenBucket
from icsl_stream.drift.notice import NAMED_IN_FIGURES, EventMark, Notice, listed, percent

# A young stream is expected to bring new classes. It has settled once so many labels in a row bring
# none.
SETTLING_LABELS = 200
SECOND_CLASS_LABELS = 3000  # the same for the second class, which must come but may be rare
RATE_LIMIT = RateLimit(size=3, refill=20_000)


class NewClass(Struct, array_like=True):
    """One or more new classes that share an alert."""

    since: EventMark
    row: int  # the number of labels before the first of them
    labels: dict[int, int] = {}  # how many labels each class has had since
    number: int = 0  # of the episode
    alerted_row: int = 0

    @property
    def episode(self) -> Episode:
        return Episode("new_class", self.number, self.since)


class NewClasses(Struct, array_like=True):
    """Tracks a stream's new classes from their first label to the follow-up of their alert."""

    last_row: int | None = 0  # the last row that brought a class; None once the stream has settled
    waiting: NewClass | None = None  # those whose alert waits for the rate limit
    alerted: list[NewClass] = []  # those whose alert is open
    opened: int = 0  # the number of episodes so far
    bucket: TokenBucket = field(default_factory=TokenBucket)

    @property
    def arrivals(self) -> list[NewClass]:
        return [*self.alerted, self.waiting] if self.waiting else self.alerted

    def add_class(self, label: int, row: int, mark: EventMark) -> None:
        """Note the first label of a class. It leads to an alert only if the stream has settled."""
        if self.last_row is not None:
            needed = SECOND_CLASS_LABELS if label == 1 else SETTLING_LABELS
            if not label or row - self.last_row < needed:
                self.last_row = row
                return
        self.last_row = None
        self.waiting = self.waiting or NewClass(mark, row)
        self.waiting.labels[label] = 0

    def keep(self, kept: list[int]) -> list[Notice]:
        """Drop all but the `kept` classes, and number those from 0."""
        numbers = {old: new for new, old in enumerate(kept)}
        for arrival in self.arrivals:
            counts = arrival.labels.items()
            arrival.labels = {numbers[label]: count for label, count in counts if label in numbers}
        if self.waiting and not self.waiting.labels:
            self.waiting = None
        over = [arrival for arrival in self.alerted if not arrival.labels]
        self.alerted = [arrival for arrival in self.alerted if arrival.labels]
        return [arrival.episode.dropped("classes") for arrival in over]

    def count(self, label: int, row: int, names: list[str]) -> list[Notice]:
        """Count a label, and return the alerts and follow-ups that are due.

        This need be called only while there are `arrivals`.
        """
        for arrival in self.arrivals:
            if label in arrival.labels:
                arrival.labels[label] += 1
        notices = []
        if self.alerted and row - self.alerted[0].alerted_row >= WINDOW * WINDOWS_TO_NORMAL:
            notices.append(_follow_up(self.alerted.pop(0), row, names))
        if self.waiting and self.bucket.allows(row, RATE_LIMIT):
            arrival = self.waiting
            self.waiting = None
            self.opened += 1
            arrival.number = self.opened
            arrival.alerted_row = row
            self.alerted.append(arrival)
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
