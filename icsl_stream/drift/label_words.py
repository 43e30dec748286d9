"""The wording and figures of `error_rise` and `class_shift`."""

from typing import Any, NamedTuple

from icsl_stream.drift.episode import Episode
from icsl_stream.drift.label_block import ERROR, UP, class_of, is_error
from icsl_stream.drift.notice import NAMED_IN_FIGURES, Notice, from_to, listed, percent
from icsl_stream.drift.rates import Rise


class ClassChange(NamedTuple):
    name: str
    what: str
    before: float
    now: float

    @classmethod
    def of(cls, rise: Rise, names: list[str]) -> "ClassChange":
        what = "recall" if is_error(rise.subject) else "share"
        is_direct = what == "share" and rise.signal == UP
        rates = (rise.before, rise.now) if is_direct else (1 - rise.before, 1 - rise.now)
        return cls(names[class_of(rise.subject)], what, *rates)

    def figures(self) -> dict[str, Any]:
        name, what, before, now = self
        return {"name": name, f"{what}_before": round(before, 5), f"{what}_now": round(now, 5)}

    def __str__(self) -> str:
        return f"{self.name!r} {from_to(self.before, self.now)}"


def error_rise(episode: Episode, classes: list[Rise], names: list[str]) -> Notice:
    lead, changes = episode.rises[0], [ClassChange.of(rise, names) for rise in classes]
    recalls, labels = [*map(str, changes)], f"over the last {lead.trials:,} labels"
    if lead.subject == ERROR:
        message = f"The error rate {from_to(lead.before, lead.now)} {labels}"
    else:
        message = f"The recall of {recalls.pop(0)} {labels} of that class"
    message += f", since about {episode.since}."
    message += f" The recall of {listed(recalls, '; ')}." * bool(recalls)
    figures = _error_figures(lead, names) | _classes(changes)
    return episode.notice(message, **figures, labels_since=lead.trials)


def class_shift(episode: Episode, changes: list[ClassChange], labels: int) -> Notice:
    shares = listed([*map(str, changes)])
    message = f"As a share of the labels since about {episode.since}, {shares}."
    return episode.notice(message, **_classes(changes), labels_since=labels)


def follow_up(episode: Episode, names: list[str], labels: int) -> Notice:
    rise = episode.rises[0]
    what, before, now, changes = "error rate", rise.before, rise.now, []
    if rise.subject != ERROR:
        name, measure, before, now = change = ClassChange.of(rise, names)
        what, changes = f"{measure} of {name!r}", [change]
    has_ended = episode.outcome == "ended"
    message = (
        f"The {what} {'is back' if has_ended else 'has settled'} at {percent(now)}, "
        f"{labels:,} labels after it left {percent(before)} at about {episode.since}."
    ) + ("" if has_ended else " That now counts as normal.")
    figures = _error_figures(rise, names) if is_error(rise.subject) else {}
    return episode.notice(message, **figures, **_classes(changes), labels_since=labels)


def _classes(changes: list[ClassChange]) -> dict[str, Any]:
    return {"classes": [change.figures() for change in changes[:NAMED_IN_FIGURES]]}


def _error_figures(rise: Rise, names: list[str]) -> dict[str, Any]:
    return {
        "class": None if rise.subject == ERROR else names[class_of(rise.subject)],
        "error_before": round(rise.before, 5),
        "error_now": round(rise.now, 5),
        "labels_before": rise.trials_before,
    }
