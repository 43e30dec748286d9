"""Whether the predictions are good enough again for an `error_rise` to be resolved."""

from math import sqrt

import numpy as np
from msgspec import Struct, field

from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Outcome
from icsl_stream.drift.label_block import is_recall, of_kept, with_classes
from icsl_stream.drift.rates import RateRise
from icsl_stream.drift.skill import Detection

SURE_LEAD = 4  # standard errors. It is tested in every window, for as long as the alert is open
CLASS_LABELS = 32  # a class is judged by about so many of its latest labels, or by a window's
LEAST_EXPECTED = 3  # a class is not judged before so many of its labels would usually be found
LEAST_SENSITIVITY = 0.2  # a class with a lower d' was never really found, so it cannot be lost
# A class is lost while its informedness is under both of these.
LOST_INFORMEDNESS, LOST_PART_OF_USUAL = 0.15, 0.25


def lead(labels: float, errors: float, baseline_errors: float) -> float:
    """By how many standard errors the predictions are better than a baseline."""
    variance = sum(count * (1 - count / max(labels, 1)) for count in (errors, baseline_errors))
    return (baseline_errors - errors) / sqrt(max(variance, 1))


def _least(usual: np.ndarray | float) -> np.ndarray:
    return np.minimum(LOST_INFORMEDNESS, LOST_PART_OF_USUAL * usual)


class Recovery(Struct, array_like=True):
    """The predictions must beat the majority class and the last label, and find every class again.

    Some streams never clearly beat those baselines, as when a threshold gives up accuracy for
    recall. It is enough for such a stream to be as good as it was.
    """

    usual: np.ndarray  # a `Detection`, from before the change
    usual_lead: float  # over the better baseline, in as many labels as a new normal takes
    recent: np.ndarray  # a `Detection`, in which older labels fade
    lost_before: list[int] = []  # classes for which an earlier alert is open
    # The evidence for a lead so far. The labels are [1, classes].
    labels: np.ndarray = field(default_factory=lambda: np.zeros((1, 0)))
    errors: float = 0
    last_label_errors: float = 0
    sure_leads: int = 0  # since a class was last lost

    @classmethod
    def begin(
        cls, usual: Detection, error: float, baseline_error: float, since: Detection
    ) -> "Recovery":
        labels = WINDOW * WINDOWS_TO_NORMAL
        usual_lead = lead(labels, labels * error, labels * baseline_error)
        return cls(np.array(usual), usual_lead, np.array(since))

    def shared(self, since: Detection, about: list[int]) -> "Recovery":
        """For a later alert, which must not settle for the state that this one is open about.

        It does not wait for the classes that are lost already, unless it is `about` them.
        """
        lost = [label for label in self._lost() if label not in about]
        return Recovery(self.usual, self.usual_lead, np.array(since), lost)

    def add(self, block: Detection, last_label_errors: int) -> None:
        classes, size = len(block.labels), float(block.labels.sum())
        usual = Detection(*with_classes(self.usual, classes))
        fading = size * np.minimum(usual.shares / CLASS_LABELS, 1 / WINDOW)
        self.recent = with_classes(self.recent, classes) * (1 - fading) + block
        self.labels = with_classes(self.labels, classes) + block.labels
        self.errors += size - float(block.found.sum())
        self.last_label_errors += last_label_errors

    def allows(self, outcome: Outcome | None, rise: RateRise) -> bool:
        """To be asked at the end of each window, with the alert's rate and what that alone says."""
        now_lead = self._take_lead()
        is_own_class_lost = is_recall(rise.subject) and 1 - rise.now < _least(1 - rise.before)
        if is_own_class_lost or set(self._lost()) - set(self.lost_before):
            self.sure_leads = 0
            return False
        if now_lead >= SURE_LEAD:
            self.sure_leads += 1
            # The first may come from a window in which the model was still on its way back.
            return outcome == "ended" or self.sure_leads > 1
        was_found, is_found, _ = self._judge_classes()
        # Predictions that find only one class are the majority baseline.
        finds_two = np.sum(was_found & is_found) >= min(2, was_found.sum())
        had_lead = self.usual_lead > 0 and was_found.any()
        leads_as_before = not had_lead or (self.usual_lead < SURE_LEAD and now_lead > 0)
        return outcome == "ended" and bool(finds_two) and leads_as_before

    def keep(self, kept: list[int]) -> None:
        """Drop all but the `kept` classes, and number those from 0."""
        self.usual = of_kept(self.usual, kept)
        self.recent = of_kept(self.recent, kept)
        self.lost_before = [kept.index(label) for label in self.lost_before if label in kept]
        self._start_afresh()

    def _judge_classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: whether it used to be found, is found now, and has had enough labels."""
        recent = Detection(*self.recent)
        usual = Detection(*with_classes(self.usual, len(recent.labels)))
        return (
            usual.least_sensitivity > LEAST_SENSITIVITY,
            recent.informedness >= _least(usual.informedness),
            recent.labels * usual.recall >= LEAST_EXPECTED,
        )

    def _lost(self) -> list[int]:
        was_found, is_found, is_judged = self._judge_classes()
        return np.flatnonzero(was_found & is_judged & ~is_found).tolist()

    def _take_lead(self) -> float:
        """A slight lead needs several windows to show, so the evidence stays until it is clear."""
        labels = float(self.labels.sum())
        majority_errors = labels - float(self.labels.max(initial=0))
        now_lead = lead(labels, self.errors, min(majority_errors, self.last_label_errors))
        if not 0 < now_lead < SURE_LEAD:
            self._start_afresh()
        return now_lead

    def _start_afresh(self) -> None:
        self.labels = np.zeros((1, 0))
        self.errors = self.last_label_errors = 0
