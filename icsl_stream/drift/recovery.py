"""Decides whether the predictions are good enough again for an `error_rise` to be resolved."""

from math import sqrt

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Outcome
from icsl_stream.drift.label_block import is_recall, of_kept, with_classes
from icsl_stream.drift.rates import RateRise
from icsl_stream.drift.signal_detection import DetectionCounts

# In standard errors. It is high because it is tested in every window while the alert is open.
SURE_LEAD = 4
CLASS_LABELS = 32  # a class is judged by about so many of its latest labels, or by a window's
LEAST_EXPECTED = 3  # a class is judged only once so many of its labels would usually be found
LEAST_SENSITIVITY = 0.2  # a class with a lower d' was never really found, so it cannot be lost
# A class is "lost" while its informedness is under both this and this part of its usual one.
LOST_INFORMEDNESS = 0.15
LOST_PART_OF_USUAL = 0.25


def lead(labels: float, errors: float, baseline_errors: float) -> float:
    """By how many standard errors the predictions are better than a baseline."""
    variance = sum(count * (1 - count / max(labels, 1)) for count in (errors, baseline_errors))
    return (baseline_errors - errors) / sqrt(max(variance, 1))


def _lost_below(usual: np.ndarray | float) -> np.ndarray:
    """The informedness below which a class with this usual informedness is lost."""
    return np.minimum(LOST_INFORMEDNESS, LOST_PART_OF_USUAL * usual)


class RecoveryCheck(Struct, array_like=True):
    """The check that an open `error_rise` must pass before it is resolved.

    The predictions must beat two baselines, the majority class and the last label, and must find
    every class that they used to find. Some streams never clearly beat those baselines, as when a
    threshold gives up accuracy for recall. Such a stream need only be as good as it was.
    """

    usual: np.ndarray  # a `DetectionCounts` from before the change
    usual_lead: float  # the `lead` over the better baseline before the change
    recent: np.ndarray  # a `DetectionCounts` of the recent labels, in which older ones fade
    lost_before: list[int] = []  # classes for which an earlier alert is open
    # The counts since the lead was last settled. `labels` is [1, classes].
    labels: np.ndarray = field(default_factory=lambda: np.zeros((1, 0)))
    errors: float = 0
    last_label_errors: float = 0
    sure_leads: int = 0  # how many sure leads there have been since a class was last lost

    @classmethod
    def begin(
        cls, usual: DetectionCounts, error: float, baseline_error: float, since: DetectionCounts
    ) -> "RecoveryCheck":
        """`error` and `baseline_error` are the usual ones, and `since` covers the change so far."""
        labels = WINDOW * WINDOWS_TO_NORMAL
        usual_lead = lead(labels, labels * error, labels * baseline_error)
        return cls(np.array(usual), usual_lead, np.array(since))

    def shared(self, since: DetectionCounts, about: list[int]) -> "RecoveryCheck":
        """The check for a later alert while this one is open.

        It keeps this one's idea of what is usual, so that the degraded state does not become the
        standard. It does not wait for the classes that are lost already, unless it is `about` them.
        """
        lost = [label for label in self._lost_classes() if label not in about]
        return RecoveryCheck(self.usual, self.usual_lead, np.array(since), lost)

    def add(self, block: DetectionCounts, last_label_errors: int) -> None:
        classes = len(block.labels)
        size = float(block.labels.sum())
        usual = DetectionCounts(*with_classes(self.usual, classes))
        fading = size * np.minimum(usual.shares / CLASS_LABELS, 1 / WINDOW)
        self.recent = with_classes(self.recent, classes) * (1 - fading) + block
        self.labels = with_classes(self.labels, classes) + block.labels
        self.errors += size - float(block.found.sum())
        self.last_label_errors += last_label_errors

    def allows(self, outcome: Outcome | None, rise: RateRise) -> bool:
        """Whether the alert may be resolved. It is asked at the end of each window.

        `rise` is the alert's rate, and `outcome` is how the episode would end by that rate alone.
        """
        now_lead = self._take_lead()
        is_own_class_lost = is_recall(rise.subject) and 1 - rise.now < _lost_below(1 - rise.before)
        if is_own_class_lost or set(self._lost_classes()) - set(self.lost_before):
            self.sure_leads = 0
            return False
        if now_lead >= SURE_LEAD:
            self.sure_leads += 1
            # The first sure lead may come from a window in which the model was still recovering.
            return outcome == "ended" or self.sure_leads > 1
        was_found, is_found, _ = self._judge_classes()
        # Predictions that find only one class are no better than the majority baseline.
        finds_two = np.sum(was_found & is_found) >= min(2, was_found.sum())
        had_lead = self.usual_lead > 0 and was_found.any()
        leads_as_before = not had_lead or (self.usual_lead < SURE_LEAD and now_lead > 0)
        return outcome == "ended" and bool(finds_two) and leads_as_before

    def keep(self, kept: list[int]) -> None:
        """Drop all but the `kept` classes, and number those from 0."""
        self.usual = of_kept(self.usual, kept)
        self.recent = of_kept(self.recent, kept)
        self.lost_before = [kept.index(label) for label in self.lost_before if label in kept]
        self._reset_counts()

    def _judge_classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: whether it used to be found, is found now, and has had enough labels."""
        recent = DetectionCounts(*self.recent)
        usual = DetectionCounts(*with_classes(self.usual, len(recent.labels)))
        return (
            usual.least_sensitivity > LEAST_SENSITIVITY,
            recent.informedness >= _lost_below(usual.informedness),
            recent.labels * usual.recall >= LEAST_EXPECTED,
        )

    def _lost_classes(self) -> list[int]:
        was_found, is_found, is_judged = self._judge_classes()
        return np.flatnonzero(was_found & is_judged & ~is_found).tolist()

    def _take_lead(self) -> float:
        """The current lead over the better baseline.

        The counts then start again, unless the lead is slight, since that takes several windows to
        show.
        """
        labels = float(self.labels.sum())
        majority_errors = labels - float(self.labels.max(initial=0))
        now_lead = lead(labels, self.errors, min(majority_errors, self.last_label_errors))
        if not 0 < now_lead < SURE_LEAD:
            self._reset_counts()
        return now_lead

    def _reset_counts(self) -> None:
        self.labels = np.zeros((1, 0))
        self.errors = self.last_label_errors = 0
