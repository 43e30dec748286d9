"""The gauges of a worker's streams, and its lag."""

from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings
from icsl_stream.worker.metrics import MAX_CLASSES, StreamMetrics
from icsl_stream.worker.processing.processor import PartitionStats
from tests.support.published import score


def test_series_are_bounded_and_go_to_named_streams_and_the_largest():
    metrics = StreamMetrics(Settings(metrics_streams=2, streams={"named": {}}))
    metrics.reset({f"s{n}": Counts(events=n) for n in range(5000)})
    for name in [*(f"s{n}" for n in range(6000)), "named"]:
        metrics.add_score({"stream": name} | score(classes=100 if name == "named" else 1))
    found = {family.name: family.samples for family in metrics.collect()}
    assert {s.labels["stream"] for s in found["icsl_stream_events"]} == {"s4998", "s4999", "named"}
    assert len(found["icsl_class_recall"]) == 2 + MAX_CLASSES
    assert found["icsl_streams"][0].value == found["icsl_pending"][0].value == 6001


def test_a_removed_stream_leaves_the_metrics_and_its_place_there():
    metrics = StreamMetrics(Settings(metrics_streams=1))
    metrics.add_score({"stream": "gone"} | score())
    metrics.remove("gone")
    metrics.add_score({"stream": "next"} | score())
    found = {family.name: family.samples for family in metrics.collect()}
    assert [sample.labels["stream"] for sample in found["icsl_stream_events"]] == ["next"]
    assert found["icsl_streams"][0].value == 1


def test_the_lag_is_that_of_the_oldest_envelope_that_is_not_done():
    stats = PartitionStats()
    for offset in range(3):
        stats.add_envelope(offset, 1000 + offset)
    assert [stats.oldest_ms(done) for done in (0, 2, 3)] == [1000, 1002, None]
