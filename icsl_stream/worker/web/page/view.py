"""Chooses what a request is shown: a page of the streams, and one of them in full."""

from collections import Counter
from collections.abc import Callable, Mapping
from time import time
from typing import Any
from urllib.parse import urlencode

from icsl_stream.kafka.status.feeds import predates
from icsl_stream.kafka.status.records import Score
from icsl_stream.worker.web.page.chart import LINES, Line, began_ms, lay_out, points_of
from icsl_stream.worker.web.page.data import PageData

PAGE_ROWS = 15
RANGES_S = {"1 hour": 3600, "1 day": 86_400, "7 days": 604_800, "30 days": 2_592_000}
PARAMETERS = ("stream", "find", "sort", "page", "range")


def _lowest_first(name: str) -> Callable[[Score], float]:
    """A sort key for one of the rolling figures. Streams that lack it come last."""
    return lambda score: 2 if (share := score["rolling"][name]) is None else share


ORDERS: dict[str, Callable[[Score], float]] = {
    "name": lambda _: 0,
    "events": lambda score: -score["events"],
    "pending": lambda score: -score["pending"],
    "accuracy": _lowest_first("accuracy"),
    "balanced": _lowest_first("balanced_accuracy"),
    "estimate": _lowest_first("estimated_accuracy"),
    "idle": lambda score: score["last_event_ms"] or 0,
}


def choose(found: PageData, query: Mapping[str, str]) -> dict[str, Any]:
    """The template's variables for a request. A parameter that makes no sense is ignored."""
    scores = found.scores
    firing = Counter(alert.stream for alert in found.firing)
    wanted = query.get("find", "").casefold()
    names = sorted(name for name in scores if wanted in name.casefold())
    if order := ORDERS.get(query.get("sort", "")):
        names.sort(key=lambda name: order(scores[name]))
    else:
        names.sort(key=lambda name: (name not in firing, -scores[name]["events"]))
    pages = max(1, -(-len(names) // PAGE_ROWS))
    asked = query.get("page", "")
    page = min(pages, max(1, int(asked[:9]))) if asked.isdecimal() else 1
    shown = names[PAGE_ROWS * (page - 1) : PAGE_ROWS * page]
    chosen = query["stream"] if query.get("stream") in scores else next(iter(shown), None)

    def link(**changes: object) -> str:
        kept = {name: query.get(name) for name in PARAMETERS} | changes
        return "?" + urlencode({name: value for name, value in kept.items() if value})

    return {
        "link": link,
        "firing": firing,
        "pending": sum(score["pending"] for score in scores.values()),
        "matches": len(names),
        "page": page,
        "pages": pages,
        "rows": [(name, scores[name], _trend(found, name)) for name in shown],
        "chosen": chosen and _detail(found, chosen, query.get("range", "")),
        "ranges": RANGES_S,
    }


def classes_of(score: Score) -> list[tuple[str, dict[str, Any]]]:
    """A score's classes with their figures, the commonest first."""
    classes = score["rolling"]["classes"]
    return sorted(classes.items(), key=lambda each: -(each[1]["label_share"] or 0))


def _trend(found: PageData, name: str) -> Line:
    points = points_of(found.histories[name])
    return lay_out(points, [], 0, "model").lines["model"] if points else []


def _detail(found: PageData, name: str, span: str) -> dict[str, Any]:
    score = found.scores[name]
    since_ms = 1000 * (time() - RANGES_S[span]) if span in RANGES_S else 0
    alerts = [each for each in found.alerts if each.stream == name and not predates(each, score)]
    marked = [alert for alert in alerts if began_ms(alert) >= since_ms]
    points = points_of(found.histories[name], since_ms)
    return {
        "name": name,
        "score": score,
        "alerts": alerts,
        "firing": [alert for alert in found.firing if alert.stream == name],
        "chart": points and lay_out(points, marked, score["last_event_ms"] or 0, *LINES),
    }
