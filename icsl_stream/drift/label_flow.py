"""The monitor that raises `labels_stalled` when events go on but labels pause for too long."""

from typing import Any

from msgspec import Struct, field

from icsl_stream.drift.episode import Episode
from icsl_stream.drift.monitor import WEEK_MS
from icsl_stream.drift.notice import EventMark, Notice

LEAST_EVENTS = 200  # the fewest events without a label that can be a stall
LEAST_LABELS = 20  # the fewest labels that must be overdue; by chance that happens once in e^20
MARGIN = 1.5  # a stall is so many times as long as the longest usual pause
PATIENCE_MS = 10 * 60_000  # the shortest stall, once labels have come for ten times as long
DAY_MS = 86_400_000
_UNITS = (DAY_MS, "days"), (3_600_000, "hours"), (60_000, "minutes"), (1000, "seconds")


class Period(Struct, array_like=True, gc=False):
    """The rhythm of the labels over one period."""

    events: int = 0
    labels: int = 0
    gap_events: int = 0  # the longest pause between labels, in events
    gap_ms: int = 0  # and in time


class LabelFlow(Struct, array_like=True):
    """Learns the rhythm of a stream's labels, and reports a pause that breaks it.

    The rhythm is taken from the current period and the one before. A period lasts a week, or
    several of its longest pauses if that is more.
    """

    last: EventMark | None = None  # the last label, or before that the first event
    silent_events: int = 0  # the events since `last`
    first_ms: int | None = None  # the time of the first label
    delay_ms: int = 0  # from the first event to the first label
    period_ms: int = 0  # the start of this period
    period: Period = field(default_factory=Period)
    earlier: Period = field(default_factory=Period)
    stalls: int = 0  # the number of episodes so far
    is_stalled: bool = False
    last_stall: tuple[int, int, int] = (0, 0, 0)  # its events, its length in ms, and when it ended

    def event_came(self, event_id: str | int, now_ms: int, wait_ms: int | None) -> Notice | None:
        """Count an event, and return an alert if labels have now stalled.

        `wait_ms` is how long the first label may take, or None if no label need ever come.
        """
        self.silent_events += 1
        if self.last is None:
            self.last = EventMark(event_id, now_ms)
        if self.silent_events < LEAST_EVENTS or self.is_stalled:
            return None
        silent_ms = now_ms - self.last.ms
        if self.first_ms is not None:
            if not self._is_overdue(silent_ms, self.last.ms - self.first_ms):
                return None
            usual = _describe_pause(
                max(self.period.gap_events, self.earlier.gap_events), self._gap_ms
            )
            ending = f"since that of {self.last}. The longest usual pause is {usual}"
        elif wait_ms is not None and silent_ms > wait_ms:
            ending = f"since the stream began with {self.last}. Its events are now expiring"
        else:
            return None
        self.is_stalled = True
        self.stalls = self.stalls + 1
        message = (
            f"No label has come for {_describe_pause(self.silent_events, silent_ms)}, {ending}."
        )
        return self.episode.alert(message, **self._figures(silent_ms))

    def label_came(self, event_id: str | int, now_ms: int) -> Notice | None:
        """Count a label, and return a follow-up if it ends a stall."""
        last = self.last or EventMark()
        period = self.period
        notice = None
        events = self.silent_events
        silent_ms = now_ms - last.ms
        if self.is_stalled:
            message = (
                f"Labels are coming again, after {_describe_pause(events, silent_ms)} without one."
            )
            notice = self.episode.follow_up("ended", message, **self._figures(silent_ms))
            self.is_stalled = False
            events, silent_ms = self._recurring_part(events, silent_ms, now_ms)
        if self.first_ms is None:  # the wait for the first label is a delay, and not a pause
            self.first_ms = self.period_ms = now_ms
            self.delay_ms = now_ms - (last.ms if self.last else now_ms)
        elif events:
            period.events += events
            if events > period.gap_events:
                period.gap_events = events
            if silent_ms > period.gap_ms:
                period.gap_ms = silent_ms
        period.labels += 1
        self.last = EventMark(event_id, now_ms)
        self.silent_events = 0
        if now_ms - self.period_ms > WEEK_MS and self._is_period_over(now_ms):
            self.earlier = period
            self.period = Period()
            self.period_ms = now_ms
        return notice

    @property
    def episode(self) -> Episode:
        """The episode of the current stall."""
        return Episode("labels_stalled", self.stalls, self.last or EventMark())

    @property
    def _gap_ms(self) -> int:
        return max(self.period.gap_ms, self.earlier.gap_ms)

    def _is_period_over(self, now_ms: int) -> bool:
        return now_ms - self.period_ms > 4 * self._gap_ms and self.period.labels >= LEAST_LABELS

    def _is_overdue(self, silent_ms: int, flowing_ms: int) -> bool:
        """Whether the pause is too long both in events and in time.

        So neither a burst of events nor a quiet night is enough. `flowing_ms` is how long labels
        had been coming before it.
        """
        period = self.period
        earlier = self.earlier
        silent = self.silent_events
        if silent <= MARGIN * period.gap_events or silent <= MARGIN * earlier.gap_events:
            return False
        events = period.events + earlier.events
        labels = period.labels + earlier.labels
        if labels < LEAST_LABELS or silent * labels < LEAST_LABELS * events:
            return False
        # If all labels so far came in one batch, the next may come a day later.
        is_one_batch = labels > 2 * events or 10 * flowing_ms < self.delay_ms
        least_ms = MARGIN * DAY_MS if is_one_batch else min(PATIENCE_MS, flowing_ms // 10)
        return silent_ms >= max(least_ms, MARGIN * self._gap_ms)

    def _recurring_part(self, events: int, silent_ms: int, now_ms: int) -> tuple[int, int]:
        """The events and the time of a stall that count as a usual pause from now on.

        That is as much as it shares with the last stall, if that was recent.
        """
        events_then, ms_then, end_ms = self.last_stall
        self.last_stall = (events, silent_ms, now_ms)
        if now_ms - silent_ms - end_ms > max(WEEK_MS, ms_then):
            return 0, 0
        return min(events, events_then), min(silent_ms, ms_then)

    def _figures(self, silent_ms: int) -> dict[str, Any]:
        return {
            "events_since": self.silent_events,
            "silent_s": silent_ms / 1000,
            "usual_pause_s": self._gap_ms / 1000,
        }


def _describe_pause(events: int, ms: int) -> str:
    """Describes a pause by its events and its time.

    >>> _describe_pause(1200, 0), _describe_pause(1, 129_600_400)
    ('1,200 events', '1 event (36.0 hours)')
    """
    size, unit = next((unit for unit in _UNITS if ms >= 2 * unit[0]), _UNITS[-1])
    time = f" ({ms / size:,.1f} {unit})" if ms else ""
    return f"{events:,} event{'s' * (events != 1)}{time}"
