"""The result of a backtest or a demo, and its wording for the terminal and the report."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

from icsl_stream.messages.outputs import Alert
from icsl_stream.scores.scorer import Scorer, Scores


@dataclass
class Result:
    """The counts, the accuracy and the alerts of a run so far."""

    events: int = 0
    predictions: int = 0
    fallbacks: int = 0
    warming_up: int = 0  # predictions made during the warm-up, including those of a fallback
    scored: int = 0
    score_from: int | None = None
    accuracy: float | None = None
    events_per_cpu_second: float = 0.0
    alerts: list[Alert] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def scored_in_words(self) -> str:
        """Which rows the scores cover."""
        if self.score_from is not None:
            return f"{self.scored:,} labelled rows, from row {self.score_from:,} on"
        return f"{self.scored:,} labelled rows, without {self.warming_up:,} that were warming up"

    def unscored_in_words(self) -> str:
        """Why there are no scores."""
        if self.score_from is not None:
            return f"there is no labelled row from row {self.score_from:,} on"
        return f"no labelled row came after the {self.warming_up:,} that were warming up"

    def alerts_in_words(self) -> str:
        """Such as "3 (2 error_rise, 1 new_class), 2 of them resolved"."""
        kinds = Counter(alert.kind for alert in self.alerts if alert.state == "firing")
        if not kinds:
            return "0"
        each = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        return f"{kinds.total()} ({each}), {len(self.alerts) - kinds.total()} of them resolved"


@dataclass
class Evaluation(Scores, Result):
    """A backtest's result. Scores other than accuracy are filled in at the end."""

    labels_seen: int = 0
    baselines: dict[str, Scores] = field(default_factory=dict)
    scorer: Scorer = field(default_factory=Scorer, repr=False, compare=False)

    def table(self) -> list[tuple[str, list[str]]]:
        """A title for each score, and its values as text: the model's, then each baseline's."""
        columns = [self, *self.baselines.values()]
        return [
            (title, [_format_score(getattr(scores, name), form) for scores in columns])
            for name, (title, form) in _TITLES_AND_FORMATS.items()
            if name != "pr_auc" or self.positive
        ]


_TITLES_AND_FORMATS = {
    "accuracy": ("accuracy", ".2%"),
    "kappa": ("kappa", "z.3f"),
    "temporal_kappa": ("temporal kappa", "z.3f"),
    "macro_f1": ("macro F1", ".3f"),
    "log_loss": ("log loss", "z.3f"),
    "ece": ("ECE", ".3f"),
    "pr_auc": ("PR-AUC", ".3f"),
}


def _format_score(score: float | None, form: str) -> str:
    return "-" if score is None else format(score, form)
