"""The wording of a stream's alerts, and how often they may repeat."""

from dataclasses import asdict
from typing import Any

from icsl_stream.drift.error_rise import Rise
from icsl_stream.engine.head import Head
from icsl_stream.messages.alerts import Alert, AlertKind

QUIET_MS = 15 * 60_000


class Alerts:
    """Collects alerts. Those about a lasting condition repeat at most every `QUIET_MS`."""

    def __init__(self, head: Head) -> None:
        self._head = head
        self._raised: list[Alert] = []

    def take(self) -> list[Alert]:
        raised, self._raised = self._raised, []
        return raised

    def error_rise(self, event_id: str | int, rise: Rise) -> None:
        message = (
            f"The error rate rose from {rise.error_before:.1%} to {rise.error_now:.1%} "
            f"over the last {rise.labels_since} labels."
        )
        self._raised.append(Alert(self._head.stream, "error_rise", event_id, message, asdict(rise)))

    def labels_late(self, event_id: str | int, now_ms: int, wait_ms: int) -> None:
        message = "Labels are coming after their events have expired, and are not learned."
        figures = {"late_labels": self._head.counts.late_labels, "label_wait_s": wait_ms / 1000}
        self._lasting("labels_late", event_id, now_ms, f"{message} Raise label_wait.", figures)

    def waiting_cap(self, event_id: str | int, now_ms: int, max_ids: int) -> None:
        message = f"The stream holds its cap of {max_ids} ids, so the oldest stop waiting early."
        figures = {"max_ids": max_ids, "pending": self._head.counts.pending}
        self._lasting("waiting_cap", event_id, now_ms, f"{message} Raise max_ids.", figures)

    def model_unavailable(self, event_id: str | int, now_ms: int, model: str, cause: str) -> None:
        message = f"The model {model} did not answer, so a simpler one stands in: {cause}."
        self._lasting("model_unavailable", event_id, now_ms, message, {"model": model})

    def _lasting(
        self, kind: AlertKind, event_id: str | int, now_ms: int, text: str, figures: dict[str, Any]
    ) -> None:
        last_ms = self._head.alerted_ms.get(kind)
        if last_ms is None or now_ms - last_ms >= QUIET_MS:
            self._head.alerted_ms[kind] = now_ms
            self._raised.append(Alert(self._head.stream, kind, event_id, text, figures))
