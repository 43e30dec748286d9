"""`error_rise` and `class_shift`, from labels and the predictions that were published."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.episode import Episode
from icsl_stream.drift.evidence import HITS, TRIALS, Sensitivity
from icsl_stream.drift.monitor import Monitor
from icsl_stream.drift.notice import NAMED_IN_FIGURES, Mark, Notice, from_to, listed, percent
from icsl_stream.drift.pace import Bucket
from icsl_stream.drift.rates import Rates, Rise

UNSCORED, RIGHT, WRONG = range(OUTCOMES := 3)
UP, DOWN = range(2)  # a subject's signals: its rate, and the rest
ERROR = 0  # the first subject. Each class then has two: its error, and its share of the labels
CLASS_ERRORS, SHARES = slice(1, None, 2), slice(2, None, 2)
Counts = list[list[int]]  # of a block, by class and outcome


class LabelBlock(Struct, array_like=True):
    first: Mark = field(default_factory=Mark)
    codes: list[int] = []  # OUTCOMES * class + outcome


class LabelMonitor(Monitor):
    BLOCK, ALWAYS_HELD = 32, 2
    HOW = Sensitivity(
        odds=1.5, points=np.zeros(2, np.float32), evidence=9.5, memory=20_000, review=4
    )
    BUCKETS = {"error": Bucket(3, 3000)} | dict.fromkeys(["recall", "share"], Bucket(2, 10_000))

    rates: Rates = field(default_factory=lambda: Rates.empty(2))

    def read(self, block: LabelBlock, names: list[str], ms: int) -> list[Notice]:
        known = len(self.rates.start) // 2
        classes = max(known, max(block.codes) // OUTCOMES + 1)
        counts = [[0] * OUTCOMES for _ in range(classes)]
        for code, count in Counter(block.codes).items():
            counts[code // OUTCOMES][code % OUTCOMES] = count
        if classes > known:  # a new class changes every share, and has an alert of its own
            self.rates.grow(1 + 2 * classes)
            self.rates.restart(self._subjects(SHARES))
        rises, over = self._read(*self._signals(counts), block.first)
        notices = [self._follow_up(episode, names) for episode in over]
        if rises:
            errors = [rise for rise in rises if rise.subject == ERROR or rise.subject % 2]
            shares = [rise for rise in rises if rise not in errors]
            # An error that has fallen is learned afresh, and silently.
            self.rates.restart([r.subject for r in errors if r.signal == DOWN and r.strength >= 1])
            errors = [rise for rise in errors if rise.signal == UP]
            notices += self._errors(errors, counts, names, ms) + self._shares(shares, names, ms)
        return notices

    def _subjects(self, which: slice) -> list[int]:
        return list(range(len(self.rates.start))[which])

    def _usual_class_errors(self) -> np.ndarray:
        usual = self.rates.usual[:, CLASS_ERRORS, UP]
        return usual[HITS] / np.maximum(usual[TRIALS], 1)

    def _signals(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        held, hits = self.held, [0.0, 0.0]
        for label, (unscored, right, wrong) in enumerate(counts):
            labels, subject = unscored + right + wrong, 1 + 2 * label
            hits += wrong, right, labels, self.BLOCK - labels
            # What an open alert has said of a class is not said again of the whole.
            is_told = subject in held and ERROR not in held
            errors = self._usual_class_errors()[label] * (right + wrong) if is_told else wrong
            hits[UP] += errors
            hits[DOWN] += right + wrong - errors
        table = np.array(hits, np.float32).reshape(-1, 2)
        return table, table + table[:, ::-1]

    def _errors(self, rises: list[Rise], counts: Counts, names: list[str], ms: int) -> list[Notice]:
        whole = next((rise for rise in rises if rise.subject == ERROR), None)
        classes = [rise for rise in rises if rise is not whole]
        if not rises or rises[0].strength < 1:
            return []
        if whole and whole.strength < 0.7 * rises[0].strength:
            whole = None
        # Labels of a hard class that come in a lump every night are no news.
        of_mix = self._usual_class_errors() @ np.sum(counts, 1) / self.BLOCK
        is_lump = whole and not classes and of_mix > (whole.before + whole.now) / 2
        if is_lump and self._is_habit("lump", [ERROR], ms):
            return []
        if not self._allows("error" if whole else "recall", CLASS_ERRORS):
            return []
        if is_lump:
            self._repeat("lump", ms)
        parts = [(names[r.subject // 2], 1 - r.before, 1 - r.now) for r in classes]
        recalls = [f"{name!r} {from_to(*recall)}" for name, *recall in parts]
        figures = {"classes": _class_figures(parts, "recall")}
        self.rates.run[:, ERROR] = 0
        if whole:
            holds = [ERROR, *self._subjects(CLASS_ERRORS)]
            episode = self._open("error_rise", [whole], holds, figures)
            lead, change = whole, f"The error rate {from_to(whole.before, whole.now)}"
            labels = "labels"
        else:
            episode = self._open("error_rise", classes, [r.subject for r in classes], figures)
            lead, change, labels = (
                classes[0],
                f"The recall of {recalls.pop(0)}",
                "labels of that class",
            )
        message = f"{change} over the last {lead.trials:,} {labels}, since about {episode.since}."
        message += f" The recall of {listed(recalls, '; ')}." * bool(recalls)
        return [episode.notice(message, **_error_figures(lead, lead.trials, names))]

    def _shares(self, rises: list[Rise], names: list[str], ms: int) -> list[Notice]:
        holds = self._subjects(SHARES)
        if not rises or rises[0].strength < 1 or self._is_habit("class_shift", holds, ms):
            return []
        if not self._allows("share", SHARES):
            return []
        self._repeat("class_shift", ms)
        if len(holds) == 2:  # the one is the other's mirror, and the rarer is the news
            rises = [min(rises, key=lambda rise: _share(rise, names)[1])]
        parts = [_share(rise, names) for rise in rises]
        figures = {"classes": _class_figures(parts, "share")}
        episode = self._open("class_shift", rises[:1], holds, figures)
        changes = listed([f"{name!r} {from_to(*shares)}" for name, *shares in parts])
        message = f"As a share of the labels since about {episode.since}, {changes}."
        return [episode.notice(message, labels_since=self.position - episode.first)]

    def _follow_up(self, episode: Episode, names: list[str]) -> Notice:
        rise, labels = episode.rises[0], self.position - episode.first
        if episode.outcome == "new_normal":
            self.rates.restart(episode.holds + [ERROR] * (episode.kind == "error_rise"))
        if episode.kind == "class_shift":
            name, before, now = part = _share(rise, names)
            what = f"The share of {name!r}"
            figures = {"classes": _class_figures([part], "share"), "labels_since": labels}
        else:
            what, before, now = "The error rate", rise.before, rise.now
            figures = _error_figures(rise, labels, names) | {"classes": []}
            if rise.subject != ERROR:
                what, before, now = f"The recall of {figures['class']!r}", 1 - before, 1 - now
        state = "is back at" if episode.outcome == "ended" else "has settled at"
        normal = " That now counts as normal." * (episode.outcome == "new_normal")
        message = (
            f"{what} {state} {percent(now)}, {labels:,} labels after it left {percent(before)} "
            f"at about {episode.since}.{normal}"
        )
        return episode.notice(message, **figures)


def _share(rise: Rise, names: list[str]) -> tuple[str, float, float]:
    before, now = (rise.before, rise.now) if rise.signal == UP else (1 - rise.before, 1 - rise.now)
    return names[rise.subject // 2 - 1], before, now


def _class_figures(parts: list[tuple[str, float, float]], what: str) -> list[dict[str, Any]]:
    return [
        {"name": name, f"{what}_before": round(before, 5), f"{what}_now": round(now, 5)}
        for name, before, now in parts[:NAMED_IN_FIGURES]
    ]


def _error_figures(rise: Rise, labels: int, names: list[str]) -> dict[str, Any]:
    return {
        "error_before": round(rise.before, 5),
        "error_now": round(rise.now, 5),
        "labels_before": rise.trials_before,
        "labels_since": labels,
        "class": None if rise.subject == ERROR else names[rise.subject // 2],
    }
