"""Runs a worker with its web server: the probes, the metrics and the page."""

import gc
import logging
import sys
from http import HTTPStatus
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from icsl_stream.evaluation.warm_up import warm_up
from icsl_stream.kafka.admin import require_usable_topics
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.servers import exit_soon, listening, stop_signal
from icsl_stream.settings import Settings
from icsl_stream.worker.web.metrics import metrics_route
from icsl_stream.worker.web.page.routes import Page
from icsl_stream.worker.worker import Worker

# These answer under any host name: they reveal nothing, and load balancers use names of their own.
PROBES = ("/health", "/ready", "/live")

log = logging.getLogger("icsl")


def known_hosts_only(settings: Settings) -> Middleware:
    """A middleware that refuses unknown `Host` headers, against DNS rebinding.

    A request from the network is checked only if `web_names` is set, since otherwise the machine's
    names cannot be known.
    """
    names = {name.lower() for name in ("localhost", settings.web_host, *settings.web_names)}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        own_address, *_ = request.get_extra_info("sockname", ["127.0.0.1"])
        is_checked = settings.web_names or ip_address(own_address).is_loopback
        if is_checked and request.path not in PROBES and not _is_known(request, names):
            raise web.HTTPForbidden(text="This host name is not in the setting web_names.\n")
        return await handler(request)

    return check


def _is_known(request: web.Request, names: set[str]) -> bool:
    try:
        host = request.url.host or ""
        return host in names or bool(ip_address(host))  # an address cannot be rebound
    except ValueError:
        return False


def probe_routes(worker: Worker, settings: Settings) -> list[web.RouteDef]:
    """The readiness probe, also as `/health`, and the liveness probe."""
    logged: set[str] = set()

    async def ready(_: web.Request) -> web.Response:
        if not worker.is_ready:
            return web.json_response({"status": "starting"}, status=HTTPStatus.SERVICE_UNAVAILABLE)
        return web.json_response({"status": "ok"})

    async def live(_: web.Request) -> web.Response:
        for loop in worker.loops:
            if (silent_s := loop.heartbeat.silent_s) > settings.stuck_after.total_seconds():
                if loop.name not in logged:
                    logged.add(loop.name)
                    stack = loop.heartbeat.stack()
                    log.error(
                        "The %s duty has been stuck for %d s:\n%s", loop.name, silent_s, stack
                    )
                body = {"status": "stuck", "duty": loop.name}
                return web.json_response(body, status=HTTPStatus.SERVICE_UNAVAILABLE)
        logged.clear()
        return web.json_response({"status": "ok"})

    return [web.get("/health", ready), web.get("/ready", ready), web.get("/live", live)]


async def serve_worker(settings: Settings, *, accepts_changes: bool = False) -> None:
    """Run a worker and its web server until SIGINT or SIGTERM. This is `icsl worker`."""
    cluster = Cluster(settings)
    require_usable_topics(cluster)
    if any(own.model != "majority" for own in settings.of_all_streams()):
        warm_up()  # before it joins the group, so that no stream waits for the compiler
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
