"""A stream's accuracy over its whole life, in a few points: the older, the coarser."""

from itertools import pairwise

from msgspec import Struct

FORMAT_VERSION = 1
MAX_POINTS = 80
COARSENING = 0.75  # a point's labels grow with its age to this power


class Point(Struct, array_like=True, gc=False):
    until: int  # it covers the rows from the previous point's `until` up to this one
    time_ms: int  # of its last label
    labels: int
    wrong: int
    baseline_wrong: int
    balanced: int  # the rolling balanced accuracy at the time, in thousandths

    def joined(self, later: "Point") -> "Point":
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
        """Change the errors of the point that covers `row`, if one does yet."""
        if point := next((each for each in self.points if row < each.until), None):
            point.wrong += wrong
            point.baseline_wrong += baseline_wrong
