"""A worker's `/metrics` endpoint for Prometheus."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.status.lag import count_unrouted
from icsl_stream.worker.metrics import REGISTRY
from icsl_stream.worker.web.cached import Cached
from icsl_stream.worker.worker import Worker

KAFKA_WAIT_S = 2  # a scrape waits no longer for the count of unrouted records


class _WorkerMetrics(Collector):
    """Collects all of a worker's metrics. The gauges of its state are worked out at each scrape."""

    def __init__(self, worker: Worker) -> None:
        self.unrouted: int | None = None
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        stats = self._worker.processing.stats
        gauges = {
            "ready": ("Whether it has recovered its partitions", worker.is_ready),
            "partitions": ("Its partitions of the ordered topic", len(worker.partitions)),
            "routing": ("Whether it is the worker that routes", bool(worker.routed)),
            "lag_seconds": ("How long ago its oldest waiting record was routed", stats.lag_s),
            "unrouted": ("Input records that are still to be routed", self.unrouted),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"icsl_{name}", text, value)
        silence = GaugeMetricFamily(
            "icsl_duty_silent_seconds", "Since a duty's last sign of life", labels=["duty"]
        )
        for loop in worker.loops:
            silence.add_metric([loop.name], loop.heartbeat.silent_s)
        yield silence
        yield from stats.streams.collect()
        yield from REGISTRY.collect()


def metrics_route(worker: Worker, cluster: Cluster) -> web.RouteDef:
    disable_created_metrics()
    registry = CollectorRegistry()
    own = _WorkerMetrics(worker)
    ProcessCollector(registry=registry)
    registry.register(own)
    unrouted = Cached(lambda: count_unrouted(cluster, worker.routed), fresh_s=1)

    async def metrics(_: web.Request) -> web.Response:
        is_known = bool(worker.routed) and await unrouted.refresh(KAFKA_WAIT_S)
        own.unrouted = unrouted.value if is_known else None
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(registry), headers=headers)

    return web.get("/metrics", metrics)
