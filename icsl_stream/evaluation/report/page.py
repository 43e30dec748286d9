"""Fills the page's template from a backtest's tallies."""

from typing import Any

import numpy as np

from icsl_stream.evaluation.result import Evaluation
from icsl_stream.scores.tally import AccuracyCurve, Tally
from icsl_stream.templating import templates_of

MAX_CLASSES = 50  # in the confusion matrix; the rarer ones share a row and a column
MAX_ALERTS = 200


def render_report(result: Evaluation, title: str, setup: dict[str, str]) -> str:
    """The page's HTML. `setup` describes the run, such as {"Model": "builtin"}."""
    templates = templates_of(__package__)
    tally = result.scorer.tally
    baselines = result.scorer.baselines
    tallies = {"majority": baselines.majority, "last": baselines.last_label, "model": tally}
    curves = {name: _points(each.curve, result.events) for name, each in tallies.items()}
    lowest = min((accuracy for curve in curves.values() for _, accuracy in curve), default=0)
    return templates.get_template("page.html").render(
        title=title,
        setup=setup,
        result=result,
        scored=tally.scored,
        window=tally.curve.width,
        curves=curves,
        floor=min(int(lowest * 5), 4) / 5,
        row_ticks=_ticks(result.events),
        alerts=result.alerts[:MAX_ALERTS],
        calibration=_calibration(tally),
        **_confusion(tally, result.scorer.classes),
    )


def _points(curve: AccuracyCurve, rows: int) -> list[tuple[float, float]]:
    """Each window's accuracy, at the middle of its rows."""
    return [
        ((max(first, curve.first_row or 0) + min(first + curve.width, rows)) / 2, accuracy)
        for first, accuracy in curve.points()
    ]


def _ticks(rows: int) -> range:
    """At most eleven round row numbers, for the horizontal axis."""
    steps = (digit * 10**power for power in range(19) for digit in (1, 2, 5))
    return range(0, rows + 1, next(step for step in steps if 10 * step >= rows))


def _calibration(tally: Tally) -> list[dict[str, float]]:
    return [
        {"rows": int(rows), "confidence": confidence / rows, "accuracy": right / rows}
        for rows, confidence, right in tally.calibration.T.tolist()
        if rows
    ]


def _confusion(tally: Tally, classes: list[str]) -> dict[str, Any]:
    """The confusion matrix of the commonest classes, with all others in one row and one column."""
    counts = tally.confusion
    names = ["(null)", *classes]
    sizes = counts.sum(0) + counts.sum(1)
    commonest = sorted((c for c in range(1, len(counts)) if sizes[c]), key=lambda c: -sizes[c])
    shown = sorted(commonest[:MAX_CLASSES], key=lambda code: _natural_order(names[code]))
    groups = [(names[code], [code]) for code in shown]
    if rest := commonest[MAX_CLASSES:]:
        groups.append((f"({len(rest)} others)", rest))
    columns = [*groups, (names[0], [0])] if sizes[0] else groups
    matrix = [
        (name, [int(counts[np.ix_(codes, others)].sum()) for _, others in columns])
        for name, codes in groups
    ]
    return {"columns": [name for name, _ in columns], "matrix": matrix}


def _natural_order(name: str) -> tuple[int, str]:
    return (len(name), name) if name.isdecimal() else (1000, name.casefold())
