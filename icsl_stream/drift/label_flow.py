"""`labels_stalled`: events go on, and labels are silent for longer than they usually are."""

from typing import Any

from msgspec import Struct, field

from icsl_stream.drift.episode import Episode
from icsl_stream.drift.monitor import WEEK_MS
from icsl_stream.drift.notice import EventMark, Notice

LEAST_EVENTS = 200
LEAST_LABELS = 20  # that should have come; chance leaves out so many once in e^20 times
MARGIN = 1.5
PATIENCE_MS = 10 * 60_000
DAY_MS = 86_400_000
_UNITS = (DAY_MS, "days"), (3_600_000, "hours"), (60_000, "minutes"), (1000, "seconds")


class Period(Struct, array_like=True, gc=False):
    events: int = 0
    labels: int = 0
    gap_events: int = 0  # the longest pause between labels
    gap_ms: int = 0


class LabelFlow(Struct, array_like=True):
    """What is usual comes from this period and the last. A period is a week, or several pauses."""

    last: EventMark | None = None  # the last label, or before that the first event
    silent_events: int = 0
    first_ms: int | None = None  # of the first label
    delay_ms: int = 0  # from the first event to that
    period_ms: int = 0  # the start of this period
    period: Period = field(default_factory=Period)
    earlier: Period = field(default_factory=Period)
    stalls: int = 0
    is_stalled: bool = False
    last_stall: tuple[int, int, int] = (0, 0, 0)  # its events, its length and its end

    def event_came(self, event_id: str | int, now_ms: int, wait_ms: int | None) -> Notice | None:
        """`wait_ms` is the latest that a first label can be due, if any must come."""
        self.silent_events += 1
        if self.last is None:
            self.last = EventMark(event_id, now_ms)
        if self.silent_events < LEAST_EVENTS or self.is_stalled:
            return None
        silent_ms = now_ms - self.last.ms
        if self.first_ms is not None:
            if not self._is_overdue(silent_ms, self.last.ms - self.first_ms):
                return None
            usual = _span(max(self.period.gap_events, self.earlier.gap_events), self._gap_ms)
            ending = f"since that of {self.last}. The longest usual pause is {usual}"
        elif wait_ms is not None and silent_ms > wait_ms:
            ending = f"since the stream began with {self.last}. Its events are now expiring"
        else:
            return None
        self.is_stalled, self.stalls = True, self.stalls + 1
        message = f"No label has come for {_span(self.silent_events, silent_ms)}, {ending}."
        return self.episode.alert(message, **self._figures(silent_ms))

    def label_came(self, event_id: str | int, now_ms: int) -> Notice | None:
        last, period, notice = self.last or EventMark(), self.period, None
        events, silent_ms = self.silent_events, now_ms - last.ms
        if self.is_stalled:
            message = f"Labels are coming again, after {_span(events, silent_ms)} without one."
            notice = self.episode.follow_up("ended", message, **self._figures(silent_ms))
            self.is_stalled = False
            events, silent_ms = self._recurring(events, silent_ms, now_ms)
        if self.first_ms is None:  # the wait for it was a delay, not a pause
            self.first_ms = self.period_ms = now_ms
            self.delay_ms = now_ms - (last.ms if self.last else now_ms)
        elif events:
            period.events += events
            if events > period.gap_events:
                period.gap_events = events
            if silent_ms > period.gap_ms:
                period.gap_ms = silent_ms
        period.labels += 1
        self.last, self.silent_events = EventMark(event_id, now_ms), 0
        if now_ms - self.period_ms > WEEK_MS and self._is_period_over(now_ms):
            self.earlier, self.period, self.period_ms = period, Period(), now_ms
        return notice

    @property
    def episode(self) -> Episode:
        """The stall, while there is one."""
        return Episode("labels_stalled", self.stalls, self.last or EventMark())

    @property
    def _gap_ms(self) -> int:
        return max(self.period.gap_ms, self.earlier.gap_ms)

    def _is_period_over(self, now_ms: int) -> bool:
        return now_ms - self.period_ms > 4 * self._gap_ms and self.period.labels >= LEAST_LABELS

    def _is_overdue(self, silent_ms: int, flown_ms: int) -> bool:
        """Both in events and in time, so that neither a rush nor a lull will do."""
        period, earlier, silent = self.period, self.earlier, self.silent_events
        if silent <= MARGIN * period.gap_events or silent <= MARGIN * earlier.gap_events:
            return False
        events, labels = period.events + earlier.events, period.labels + earlier.labels
        if labels < LEAST_LABELS or silent * labels < LEAST_LABELS * events:
            return False
        is_one_batch = (
            labels > 2 * events or 10 * flown_ms < self.delay_ms
        )  # more may come tomorrow
        least_ms = MARGIN * DAY_MS if is_one_batch else min(PATIENCE_MS, flown_ms // 10)
        return silent_ms >= max(least_ms, MARGIN * self._gap_ms)

    def _recurring(self, events: int, silent_ms: int, now_ms: int) -> tuple[int, int]:
        """How much of a stall counts as a usual pause: as much as has now happened twice."""
        (events_then, ms_then, end_ms), self.last_stall = (
            self.last_stall,
            (events, silent_ms, now_ms),
        )
        if now_ms - silent_ms - end_ms > max(WEEK_MS, ms_then):
            return 0, 0
        return min(events, events_then), min(silent_ms, ms_then)

    def _figures(self, silent_ms: int) -> dict[str, Any]:
        return {
            "events_since": self.silent_events,
            "silent_s": silent_ms / 1000,
            "usual_pause_s": self._gap_ms / 1000,
        }


def _span(events: int, ms: int) -> str:
    """
    >>> _span(1200, 0), _span(1, 129_600_400)
    ('1,200 events', '1 event (36.0 hours)')
    """
    size, unit = next((unit for unit in _UNITS if ms >= 2 * unit[0]), _UNITS[-1])
    time = f" ({ms / size:,.1f} {unit})" if ms else ""
    return f"{events:,} event{'s' * (events != 1)}{time}"
