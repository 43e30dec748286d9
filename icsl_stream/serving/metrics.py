"""A model worker's Prometheus metrics. No label holds a stream's name."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from icsl_stream.models.large.runner import Runner

PREFIX = "icsl_model_"


class Metrics(Collector):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(PREFIX + name, text, labels, registry=registry)

        def histogram(name: str, text: str, *buckets: float) -> Histogram:
            return Histogram(PREFIX + name, text, buckets=buckets, registry=registry)

        self.requests = counter("requests", "Requests for predictions, by HTTP status", "status")
        self.received = counter("received_bytes", "The size of those requests")
        self.events = counter("events", "Events asked about", "outcome")
        self.lost = counter("lost_contexts", "Contexts that had to be asked for whole")
        self.batch_streams = histogram(
            "batch_streams", "Streams in a batch", 1, 2, 4, 8, 16, 32, 64
        )
        self.batch_seconds = histogram(
            "batch_seconds", "A batch's time", 0.01, 0.1, 0.3, 1, 3, 10, 60
        )

    def collect(self) -> Iterator[Metric]:
        counts, contexts = self._runner.counts, self._runner.contexts
        yield CounterMetricFamily(PREFIX + "fits", "Contexts fitted", counts["fits"])
        yield CounterMetricFamily(
            PREFIX + "out_of_memory", "Batches shrunk", counts["out_of_memory"]
        )
        yield GaugeMetricFamily(PREFIX + "contexts", "Contexts cached", len(contexts))
        yield GaugeMetricFamily(PREFIX + "cache_bytes", "Their size", contexts.size_bytes)
        yield GaugeMetricFamily(PREFIX + "cache_budget_bytes", "Its limit", contexts.budget_bytes)
