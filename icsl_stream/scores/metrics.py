"""The scores of a tally."""

from dataclasses import dataclass

from icsl_stream.scores.tally import Tally


@dataclass(frozen=True)
class Positive:
    """The class that PR-AUC is about."""

    label: str
    true_rate: float
    predicted_rate: float  # its mean probability


@dataclass
class Scores:
    """None where a score is undefined."""

    accuracy: float | None = None
    kappa: float | None = None
    temporal_kappa: float | None = None
    macro_f1: float | None = None
    log_loss: float | None = None
    ece: float | None = None
    pr_auc: float | None = None
    positive: Positive | None = None


def scores_of(tally: Tally, last_label_accuracy: float | None) -> Scores:
    """All but the scores of the positive class."""
    if (accuracy := tally.accuracy) is None:
        return Scores()
    shares = tally.confusion / tally.scored
    true, predicted = shares.sum(1)[1:], shares.sum(0)[1:]
    present = true + predicted > 0
    _, confidence, right = tally.calibration
    return Scores(
        accuracy=accuracy,
        kappa=_gain(accuracy, float(true @ predicted)),
        temporal_kappa=_gain(accuracy, last_label_accuracy),
        macro_f1=float((2 * shares.diagonal()[1:][present] / (true + predicted)[present]).mean()),
        log_loss=tally.loss / tally.scored,
        ece=float(abs(confidence - right).sum() / tally.scored),
    )


def _gain(accuracy: float, reference: float | None) -> float | None:
    """The share of the reference's errors that are avoided."""
    return None if reference is None or reference == 1 else (accuracy - reference) / (1 - reference)
