"""Which of the published alerts count as firing."""

from tests.support.published import NOW_MS, feed, score


def test_an_alert_fires_until_its_follow_up_a_reset_or_half_an_hour_without_a_repeat(monkeypatch):
    monkeypatch.setattr("icsl_stream.kafka.status.feeds.time", lambda: NOW_MS / 1000)
    alerts = feed(
        ("a", "class_shift", "before-the-reset", "firing", 10),
        ("a", "error_rise", "1", "firing", 8),
        ("b", "error_rise", "1", "firing", 7),
        ("a", "error_rise", "1", "resolved", 6),
        ("just-reset", "error_rise", "1", "firing", 5),
        (None, "input_lost", None, "firing", 1),
        ("no-events", "waiting_cap", None, "firing", 0.4),
        ("a", "labels_late", None, "firing", 0.3),
        ("a", "labels_late", None, "firing", 0.1),
        ("a", None, None, "not an alert", 0),
    )
    scores = {"a": score(), "b": score(), "just-reset": score(0), "no-events": score(0)}
    assert [alert.message for alert in alerts.firing(scores)] == ["0.1 h", "0.4 h", "7 h"]
