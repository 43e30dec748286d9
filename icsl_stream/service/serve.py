"""Runs a worker with its web server."""

import gc
import logging
import sys

from aiohttp import web

from icsl_stream.service.admin import require_usable_topics
from icsl_stream.service.cluster import Cluster
from icsl_stream.service.monitor.hosts import known_hosts_only
from icsl_stream.service.monitor.metrics import metrics_route
from icsl_stream.service.monitor.probes import probe_routes
from icsl_stream.service.page.routes import Page
from icsl_stream.service.worker import Worker
from icsl_stream.serving.http import exit_soon, listening, stop_signal
from icsl_stream.settings import Settings

log = logging.getLogger("icsl")


async def serve_worker(settings: Settings, *, accepts_changes: bool = False) -> None:
    cluster = Cluster(settings)
    require_usable_topics(cluster)
    worker = Worker(cluster, accepts_changes=accepts_changes)
    _tune_interpreter()
    app = web.Application(middlewares=[known_hosts_only(settings)])
    app.add_routes([*probe_routes(worker, settings), metrics_route(worker, cluster)])
    app.add_routes(Page(cluster, worker.name).routes())
    stop = stop_signal()
    async with listening(app, settings.web_host, settings.web_port) as address:
        log.info("Joining %s as %s; see %s", cluster.topics.group, worker.name, address)
        try:
            await worker.run(stop)
        finally:
            exit_soon(0 if stop.is_set() else 1)


def _tune_interpreter() -> None:
    gc.freeze()  # the libraries' objects would be searched at every full collection
    gc.set_threshold(50_000)  # a batch makes many objects, and next to no cycles
    sys.setswitchinterval(0.001)  # how long the engine may keep a fetch waiting
