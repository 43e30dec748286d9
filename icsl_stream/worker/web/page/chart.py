"""Lays out a stream's accuracy over time, as shares of a plot's width and height."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import floor

from msgspec import DecodeError

from icsl_stream.errors import StoredFormatError
from icsl_stream.kafka.reader import LAST_MS
from icsl_stream.kafka.status.feeds import PublishedAlert
from icsl_stream.messages.binary import unpack_versioned
from icsl_stream.scores.history import FORMAT_VERSION, Point, ScoreHistory

MAX_POINTS = 60  # about so many are drawn on a line
MAX_MARKS = 40  # alerts that are marked on a chart
NAME_WIDTH = 0.11  # a mark that is nearer than this to the last named one gets no name
# The ranges of accuracy, down from 100%, that the vertical axis can show.
_HEIGHTS = (0.004, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
_MINUTE_S = 60
_HOUR_S = 3600
_DAY_S = 86_400
# The distances that the ticks of the time axis can have.
_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800]
_STEPS_S += [hours * _HOUR_S for hours in (1, 3, 6, 12)]
_STEPS_S += [days * _DAY_S for days in (1, 2, 7, 14, 30, 90, 365, 3650)]

Line = list[tuple[float, float]]
LINES: dict[str, Callable[[Point], float]] = {
    "baseline": lambda point: 1 - point.baseline_wrong / point.labels,
    "balanced": lambda point: point.balanced / 1000,
    "model": lambda point: 1 - point.wrong / point.labels,
}


@dataclass(frozen=True)
class Chart:
    """What the template draws. Positions go from 0 to 1, from the left and from the bottom."""

    lines: dict[str, Line]
    levels: list[tuple[float, str]]  # the ticks of the vertical axis, with their texts
    times: list[tuple[float, str]]  # those of the time axis
    marks: list[tuple[float, PublishedAlert, bool]]  # alerts, and whether each has room for a name


def points_of(history: bytes, since_ms: float = 0) -> list[Point]:
    """The points in a score's history header. There are none if this release cannot read it."""
    try:
        points = unpack_versioned(
            history, ScoreHistory, FORMAT_VERSION, "a stream's history"
        ).points
    except (DecodeError, StoredFormatError):
        return []
    return [point for point in points if since_ms <= point.time_ms <= LAST_MS and _is_sound(point)]


def _is_sound(point: Point) -> bool:
    errors = point.wrong, point.baseline_wrong
    are_shares = all(0 <= count <= point.labels for count in errors) and 0 <= point.balanced <= 1000
    return point.labels > 0 and are_shares


def lay_out(points: list[Point], alerts: list[PublishedAlert], until_ms: int, *names: str) -> Chart:
    """Lay out the `LINES` with these `names`, up to `until_ms` on the stream's clock.

    An alert is marked where the change that it reports began.
    """
    start_ms = points[0].time_ms
    span_ms = max(points[-1].time_ms, until_ms, start_ms + 1) - start_ms
    points = _thinned(points, span_ms / MAX_POINTS)
    shares = {name: list(map(LINES[name], points)) for name in names}
    lowest = min(min(_after_warm_up(own)) for own in shares.values())
    height = next(each for each in _HEIGHTS if 1 - each <= lowest)

    def x(time_ms: float) -> float:
        return min(1, max(0, (time_ms - start_ms) / span_ms))

    def line(own: list[float]) -> Line:
        return [(x(p.time_ms), 1 - (1 - y) / height) for p, y in zip(points, own, strict=True)]

    marks = []
    named_at = -1.0
    begun = [alert for alert in alerts if alert.state == "firing"][:MAX_MARKS]
    for alert in sorted(begun, key=began_ms):
        if has_room := (at := x(began_ms(alert))) - named_at > NAME_WIDTH:
            named_at = at
        marks.append((at, alert, has_room))
    return Chart(
        {name: line(own) for name, own in shares.items()},
        [(step / 4, f"{100 * (1 - height * (1 - step / 4)):.4g}%") for step in range(5)],
        [(x(1000 * at), text) for at, text in _ticks(start_ms / 1000, span_ms / 1000)],
        marks,
    )


def began_ms(alert: PublishedAlert) -> int:
    return alert.figures.since_ms or alert.time_ms


def _after_warm_up(shares: list[float]) -> list[float]:
    """Leave out a new stream's first climb from 0, so that it does not set the scale."""
    start = 0
    while start < len(shares) // 4 and shares[start] <= shares[start + 1]:
        start += 1
    return shares[start:]


def _thinned(points: list[Point], gap_ms: float) -> list[Point]:
    """Join points that are closer than `gap_ms`, since the newest are too dense to draw."""
    kept = points[:2]
    for point in points[2:]:
        if kept[-1].time_ms - kept[-2].time_ms < gap_ms:
            kept[-1] = kept[-1].joined(point)
        else:
            kept.append(point)
    return kept


def _ticks(start_s: float, span_s: float) -> list[tuple[int, str]]:
    step = next((each for each in _STEPS_S if 7 * each >= span_s), _STEPS_S[-1])
    layout = "%H:%M:%S" if step < _MINUTE_S else "%d %b %H:%M" if step < _DAY_S else "%d %b %Y"
    ticks = range((floor(start_s / step) + 1) * step, floor(start_s + span_s) + 1, step)
    return [(at, datetime.fromtimestamp(at, UTC).strftime(layout)) for at in ticks]
