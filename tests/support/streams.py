"""Input for several streams of a deployment, and what must come of it."""

from harness.driver import prequential, threshold_task

STREAMS = [f"s{number}" for number in range(8)]


def part(first, count=150):
    """For each stream, events with the ids from `first` on, each followed by its label."""
    rows, labels = threshold_task(count, seed=first)
    return [r for stream in STREAMS for r in prequential(rows, labels, first, stream=stream)]


def assert_nothing_lost_or_doubled(deployment, count):
    scores = deployment.settle()
    assert set(deployment.predictions()) == {(s, id) for s in STREAMS for id in range(count)}
    for stream in STREAMS:
        own = [scores[stream][name] for name in ("events", "labels_seen", "pending", "duplicates")]
        assert own == [count, count, 0, 0]
