"""The messages and the figures of the alerts `error_rise` and `class_shift`."""

from typing import Any, NamedTuple

from icsl_stream.drift.episode import Episode, Outcome
from icsl_stream.drift.label_block import ERROR, UP, class_of, is_error, is_recall
from icsl_stream.drift.notice import NAMED_IN_FIGURES, Notice, from_to, listed, percent
from icsl_stream.drift.rates import RateRise


class ClassChange(NamedTuple):
    """A change in one class's recall or share, as users see it."""

    name: str
    what: str  # "recall" or "share"
    before: float
    now: float
    labels: int  # how many labels `now` is over

    @classmethod
    def of(cls, rise: RateRise, names: list[str]) -> "ClassChange":
        what = "recall" if is_error(rise.subject) else "share"
        is_direct = what == "share" and rise.signal == UP
        rates = (rise.before, rise.now) if is_direct else (1 - rise.before, 1 - rise.now)
        return cls(names[class_of(rise.subject)], what, *rates, rise.trials)

    def figures(self) -> dict[str, Any]:
        return {
            "name": self.name,
            f"{self.what}_before": round(self.before, 5),
            f"{self.what}_now": round(self.now, 5),
            "labels_now": self.labels,
        }

    def __str__(self) -> str:
        return f"{self.name!r} {from_to(self.before, self.now)}"


def error_rise(
    episode: Episode, lead: RateRise, classes: list[RateRise], names: list[str]
) -> Notice:
    """`lead` is the rise that the alert is about, and `classes` are those whose recall fell."""
    changes = [ClassChange.of(rise, names) for rise in classes]
    recalls = [*map(str, changes)]
    if lead.subject == ERROR:
        message = f"The error rate {from_to(lead.before, lead.now)}"
    else:
        message = f"The recall of {recalls.pop(0)}"
    message += f" {_over(lead)}, since about {episode.since}."
    if recalls:
        message += f" In that time, the recall of {listed(recalls, '; ')}."
    return episode.alert(message, **_figures(lead, changes, names), labels_since=lead.trials)


def class_shift(episode: Episode, rises: list[RateRise], names: list[str]) -> Notice:
    changes = [ClassChange.of(rise, names) for rise in rises]
    labels = rises[0].trials
    shares = listed([*map(str, changes)])
    message = f"As a share of the last {labels:,} labels, since about {episode.since}, {shares}."
    return episode.alert(message, **_figures(rises[0], changes, names), labels_since=labels)


def follow_up(
    episode: Episode, outcome: Outcome, rise: RateRise, names: list[str], labels_since: int
) -> Notice:
    what = "error rate"
    before = rise.before
    now = rise.now
    changes = []
    if rise.subject != ERROR:
        change = ClassChange.of(rise, names)
        what = f"{change.what} of {change.name!r}"
        before = change.before
        now = change.now
        changes = [change]
    has_ended = outcome == "ended"
    message = (
        f"The {what} {'is back' if has_ended else 'has settled'} at {percent(now)} {_over(rise)}. "
        f"It left {percent(before)} at about {episode.since}, {labels_since:,} labels ago."
    )
    if not has_ended:
        message += " The new level now counts as normal."
    figures = _figures(rise, changes, names)
    return episode.follow_up(outcome, message, **figures, labels_since=labels_since)


def _over(rise: RateRise) -> str:
    whose = " of that class" if is_recall(rise.subject) else ""
    return f"over the last {rise.trials:,} labels{whose}"


def _figures(lead: RateRise, changes: list[ClassChange], names: list[str]) -> dict[str, Any]:
    classes = [change.figures() for change in changes[:NAMED_IN_FIGURES]]
    figures = {"labels_now": lead.trials, "classes": classes}
    if not is_error(lead.subject):
        return figures
    return {
        "class": None if lead.subject == ERROR else names[class_of(lead.subject)],
        "error_before": round(lead.before, 5),
        "error_now": round(lead.now, 5),
        "labels_before": lead.trials_before,
    } | figures
