"""Upgrades the monitors that the first release stored, in version 1 of their format."""

from typing import Any

import numpy as np
from msgspec import Struct

from icsl_stream.drift.bins import Bins
from icsl_stream.drift.block import MISSING, REPEATS
from icsl_stream.drift.diagnosis import Outage
from icsl_stream.drift.episode import EpisodeWindow
from icsl_stream.drift.feature_episode import FeatureEpisode, OpenChange, suspended_signals
from icsl_stream.drift.features import FeatureMonitor
from icsl_stream.drift.label_block import CLASS_ERRORS, COUNTS, ERROR, UP
from icsl_stream.drift.labels import COMPANION_HITS, COMPANION_TRIALS, LabelEpisode, LabelMonitor
from icsl_stream.drift.monitor import Recurrence, TokenBucket
from icsl_stream.drift.notice import EventMark
from icsl_stream.drift.rates import HITS, TRIALS, RateRise, Rates
from icsl_stream.drift.signal_detection import DetectionCounts
from icsl_stream.features.columns import Column
from icsl_stream.messages.outputs import AlertKind


class StoredEpisode(Struct, array_like=True):
    """An open episode of either monitor, in version 1."""

    kind: AlertKind
    number: int
    since: EventMark
    first: int
    rises: list[RateRise]
    holds: list[int]
    signals: list[int]
    window_start: int
    window_trials: float
    windows: int
    tally: list[tuple[float, float]]  # for each rise; empty at the start of a window
    outcome: None
    figures: dict[str, Any]

    def window(self, rise: int) -> EpisodeWindow:
        hits, trials = self.tally[rise] if self.tally else (0, 0)
        return EpisodeWindow(
            self.window_trials, self.window_start, hits, trials, risen=self.windows
        )


class StoredMonitor(Struct, array_like=True):
    """Either monitor, in version 1."""

    rates: Rates
    blocks: int
    marks: dict[int, EventMark]
    episodes: list[StoredEpisode]
    opened: dict[str, int]
    buckets: dict[str, TokenBucket]
    recurrences: dict[str, Recurrence]
    bins: Bins | None = None  # only the features' monitor has them


def upgraded_features(old: StoredMonitor, columns: list[Column]) -> FeatureMonitor:
    monitor = FeatureMonitor(
        old.rates,
        old.blocks,
        old.opened,
        old.buckets,
        old.recurrences,
        old.bins or Bins(),
        old.marks,
    )
    for stored in old.episodes:
        features = stored.figures["features"]
        changes = []
        for at, rise in enumerate(stored.rises):
            figures = features[at] if at < len(features) else {"change": ""}
            subjects = [rise.subject]
            if figures["change"] == "type":
                subjects = [held for held in stored.holds if columns[held][0] == figures["name"]]
            outage = _outage(rise, figures)
            signals = suspended_signals(rise, outage, stored.signals)
            varied = monitor.used_to_vary(subjects)
            window = stored.window(at)
            changes.append(
                OpenChange(figures["change"], outage, rise, subjects, signals, varied, window)
            )
        episode = stored.kind, stored.number, stored.since, stored.first
        monitor.episodes.append(FeatureEpisode(*episode, changes, features))
    return monitor


def upgraded_labels(old: StoredMonitor) -> LabelMonitor:
    old.rates.usual = _with_companions(old.rates.usual)
    old.rates.run = np.pad(old.rates.run, ((0, 2), (0, 0), (0, 0)))
    monitor = LabelMonitor(old.rates, old.blocks, old.opened, old.buckets, old.recurrences)
    no_labels = DetectionCounts.of(np.zeros((COUNTS, len(old.rates.start) // 2)))
    for stored in old.episodes:
        recovery = None
        if stored.kind == "error_rise":
            recovery = monitor.begin_recovery(no_labels, stored.rises)
        episode = stored.kind, stored.number, stored.since, stored.first, stored.rises, stored.holds
        monitor.episodes.append(LabelEpisode(*episode, stored.window(0), recovery, stored.windows))
    return monitor


def _outage(rise: RateRise, figures: dict[str, Any]) -> Outage | None:
    if figures["change"] == "unit":
        return "larger" if figures["factor"] > 1 else "smaller"
    if figures["change"] == "type":
        return "type"
    by_signal: dict[int, Outage] = {MISSING: "missing", REPEATS: "stuck"}
    return by_signal.get(rise.signal)


def _with_companions(usual: np.ndarray) -> np.ndarray:
    """Adds estimates of the companion rates, which version 1 did not count.

    They assume that labels came in random order, and that each class's errors went evenly to the
    others.
    """
    usual = np.pad(usual, ((0, 2), (0, 0), (0, 0)))
    if not usual.size:
        return usual
    whole = usual[:, ERROR, UP]
    classes = usual[:, CLASS_ERRORS, UP]
    labels = classes[TRIALS]
    errors = classes[HITS]
    whole[COMPANION_TRIALS] = whole[TRIALS]
    whole[COMPANION_HITS] = whole[TRIALS] * (1 - ((labels / max(labels.sum(), 1)) ** 2).sum())
    classes[COMPANION_TRIALS] = labels.sum() - labels
    classes[COMPANION_HITS] = (errors.sum() - errors) / max(len(errors) - 1, 1)
    return usual
