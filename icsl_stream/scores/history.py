"""A stream's accuracy over its whole life, for the status page's chart."""

from itertools import pairwise

from msgspec import Struct

FORMAT_VERSION = 1
MAX_POINTS = 80
COARSENING = 0.75  # the number of labels in a point grows with its age to this power


class Point(Struct, array_like=True, gc=False):
    """The errors of the model and of the last-label baseline, over one span of labels."""

    until: int  # it covers the rows from the previous point's `until` up to this one
    time_ms: int  # of its last label
    labels: int
    wrong: int
    baseline_wrong: int
    balanced: int  # the rolling balanced accuracy at the time, in thousandths

    def joined(self, later: "Point") -> "Point":
        """One point that covers this span and the next."""
        labels = self.labels + later.labels
        return Point(
            later.until,
            later.time_ms,
            labels,
            self.wrong + later.wrong,
            self.baseline_wrong + later.baseline_wrong,
            round((self.balanced * self.labels + later.balanced * later.labels) / labels),
        )


class ScoreHistory(Struct, array_like=True, gc=False):
    """At most `MAX_POINTS` points, oldest first.

    When there are too many, the two neighbours that are smallest for their age are merged. So
    recent history stays detailed, and older history grows coarser.
    """

    version: int = FORMAT_VERSION
    points: list[Point] = []

    def add(self, point: Point) -> None:
        points = self.points
        points.append(point)
        if len(points) > MAX_POINTS:
            costs = [
                (older.labels + newer.labels) / (point.until - older.until) ** COARSENING
                for older, newer in pairwise(points)
            ]
            at = costs.index(min(costs))
            points[at : at + 2] = [points[at].joined(points[at + 1])]

    def amend(self, row: int, wrong: int, baseline_wrong: int) -> None:
        """Add to the errors of the point that covers `row`, if any does yet, after a correction."""
        if point := next((each for each in self.points if row < each.until), None):
            point.wrong += wrong
            point.baseline_wrong += baseline_wrong
