"""Alerts about what the built-in model publishes, whose errors do not come at set rates."""

import numpy as np
import pytest

from benchmarks.alerts.tasks import Task, changed, record


def rises(recording, threshold=None):
    alerts = recording.label_alerts(threshold)
    return [alert for alert in alerts if (alert.kind, alert.state) == ("error_rise", "firing")]


@pytest.mark.parametrize(
    "task",
    [
        Task(classes=2, signal=0, rare_share=None, delay=0),
        Task(classes=2, signal=0.1, rare_share=None, delay=500),
        Task(classes=2, signal=0.3, rare_share=0.1, delay=50),
        Task(classes=3, signal=0.3, rare_share=None, delay=0),
        Task(classes=10, signal=1.5, rare_share=0.002, delay=0),
    ],
    ids=str,
)
def test_a_steady_stream_raises_no_error_rise_under_any_threshold(task):
    for seed in range(5):
        random = np.random.default_rng(seed)
        x, y = task.draw(random, 2000, task.centres(random))
        recording = record(x, y, task.classes, task.delay)
        for threshold in task.thresholds:
            assert rises(recording, threshold) == []


@pytest.mark.parametrize(
    ("task", "change", "most_labels"),
    [
        (Task(2, 2.5, None, 0), "The signal is lost", 100),
        (Task(2, 1.5, None, 0), "All features freeze", 200),
        (Task(5, 4, None, 200), "40% of the events become noise", 250),
        (Task(2, 4, 0.03, 0), "60% of one class look like another", 1200),
    ],
    ids=str,
)
def test_a_real_rise_is_found_soon(task, change, most_labels):
    assert rises(changed(0, task, change, 4000, most_labels))[0].id > 4000
