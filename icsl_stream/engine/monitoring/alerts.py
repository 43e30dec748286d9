"""A stream's alerts, and the wording of the operational ones."""

from operator import itemgetter
from typing import Any

from icsl_stream.drift.notice import Notice
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.messages.outputs import Alert, AlertKind

QUIET_MS = 15 * 60_000

Moment = tuple[int, float]  # the labels and the events that came before


class AlertCollector:
    """Collects alerts. Those about a lasting condition repeat at most every `QUIET_MS`."""

    def __init__(self, state: StreamState) -> None:
        self._state = state
        self._raised: list[tuple[Moment, Alert]] = []

    def take(self) -> list[Alert]:
        """In the order of their records, which is not always that in which they were raised."""
        raised = self._raised
        self._raised = []
        return [alert for _, alert in sorted(raised, key=itemgetter(0))]

    def drift(
        self, event_id: str | int | None, notice: Notice, moment: Moment | None = None
    ) -> None:
        """`moment` is for a record other than the one that is being handled."""
        kind, message, figures, state = notice
        self._add(Alert(self._state.stream, kind, event_id, message, figures, state), moment)

    def labels_late(self, event_id: str | int, now_ms: int, wait_ms: int) -> None:
        message = "Labels are coming after their events have expired, and are not learned."
        figures = {"late_labels": self._state.counts.late_labels, "label_wait_s": wait_ms / 1000}
        self._lasting("labels_late", event_id, now_ms, f"{message} Raise label_wait.", figures)

    def waiting_cap(self, event_id: str | int, now_ms: int, max_ids: int) -> None:
        message = f"The stream holds its cap of {max_ids} ids, so the oldest stop waiting early."
        figures = {"max_ids": max_ids, "pending": self._state.counts.pending}
        self._lasting("waiting_cap", event_id, now_ms, f"{message} Raise max_ids.", figures)

    def feature_cap(self, event_id: str | int, now_ms: int, max_features: int) -> None:
        message = (
            f"The stream has reached its cap of {max_features} features, so rare and unused ones "
            "give way, and new ones may be left out. Raise max_features, or name fields that are "
            "no features in events.ignore."
        )
        dropped = self._state.counts.dropped_features
        figures = {"max_features": max_features, "dropped_features": dropped}
        self._lasting("feature_cap", event_id, now_ms, message, figures)

    def ids_reused(self, event_id: str | int, now_ms: int) -> None:
        message = (
            "Ids are coming again with other features, so those events and their labels are dead "
            'letters. Give each event its own id, or set events.repeats = "replace" if records '
            "are updated."
        )
        self._lasting("ids_reused", event_id, now_ms, message, {"id": event_id})

    def model_unavailable(self, event_id: str | int, now_ms: int, model: str, cause: str) -> None:
        message = f"The model {model} did not answer, so a simpler one stands in: {cause}."
        self._lasting("model_unavailable", event_id, now_ms, message, {"model": model})

    def _lasting(
        self, kind: AlertKind, event_id: str | int, now_ms: int, text: str, figures: dict[str, Any]
    ) -> None:
        last_ms = self._state.alerted_ms.get(kind)
        if last_ms is None or now_ms - last_ms >= QUIET_MS:
            self._state.alerted_ms[kind] = now_ms
            self._add(Alert(self._state.stream, kind, event_id, text, figures))

    def _add(self, alert: Alert, moment: Moment | None = None) -> None:
        counts = self._state.counts
        self._raised.append((moment or (counts.labels_seen, counts.events - 0.5), alert))
