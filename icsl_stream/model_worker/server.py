"""The model worker's HTTP server, which runs as a process of its own or inside the demo."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import HttpUrl

from icsl_stream.model_worker.access import is_allowed, require_token_beyond_loopback, server_tls
from icsl_stream.model_worker.handler import RequestHandler
from icsl_stream.model_worker.wire import (
    CONTENT_TYPE,
    FORGET_PATH,
    HEALTH_PATH,
    MAX_REQUEST_BYTES,
    METRICS_PATH,
    PREDICT_PATH,
)
from icsl_stream.models.networks.registry import load_runner
from icsl_stream.models.networks.runner import Runner
from icsl_stream.servers import exit_soon, listening, running_in_thread, stop_signal
from icsl_stream.settings import Settings, StreamSettings

# Requests that wait at once, and their size. Beyond these, more are refused, to bound the RAM.
MAX_OPEN_REQUESTS = 256
MAX_OPEN_BYTES = 4 * MAX_REQUEST_BYTES
DEFAULT_URL = StreamSettings.model_fields["model_url"].default
ANY_LOCAL_PORT = {"model_host": "127.0.0.1", "model_port": 0}

log = logging.getLogger("icsl")


async def serve_model(settings: Settings, runner: Runner | None = None) -> None:
    """Run a model worker until SIGINT or SIGTERM. This is `icsl model-worker`.

    If a `runner` is given, it takes the place of the network that the settings name.
    """
    require_token_beyond_loopback(settings)
    tls = server_tls(settings)
    runner = runner or load_runner(settings.network, settings)
    stop = stop_signal()

    def on_ready(at: str) -> None:
        log.info("Model worker ready at %s, with %s on %s", at, runner.name, runner.network.device)

    try:
        await serve_until(stop, settings, runner, on_ready, tls)
    finally:
        exit_soon(0 if stop.is_set() else 1)


async def serve_until(
    stop: asyncio.Event,
    settings: Settings,
    runner: Runner,
    on_ready: Callable[[str], None],
    tls: ssl.SSLContext | None = None,
) -> None:
    """Serve until `stop` is set. `on_ready` is called with the address once it listens."""
    request_handler = RequestHandler(runner, settings.model_batch_wait.total_seconds())
    idle_s = settings.model_cache_idle.total_seconds()
    jobs = request_handler.batcher.run(), request_handler.drop_idle(idle_s), stop.wait()
    tasks = [asyncio.create_task(job) for job in jobs]
    app = _app(request_handler, settings)
    async with listening(app, settings.model_host, settings.model_port, tls) as address:
        on_ready(address)
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()


def _app(request_handler: RequestHandler, settings: Settings) -> web.Application:
    open_sizes: list[int] = []

    async def post(
        respond: Callable[[bytes], Awaitable[bytes]], request: web.Request
    ) -> web.Response:
        size = request.content_length
        is_compressed = "Content-Encoding" in request.headers
        if request.content_type != CONTENT_TYPE or size is None or is_compressed:
            return _refusal(HTTPStatus.BAD_REQUEST, f"expected plain {CONTENT_TYPE} with a length")
        if size > MAX_REQUEST_BYTES:
            limit = f"a request may take {MAX_REQUEST_BYTES >> 20} MB"
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
        if len(open_sizes) >= MAX_OPEN_REQUESTS or sum(open_sizes) + size > MAX_OPEN_BYTES:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many requests are waiting")
        open_sizes.append(size)
        try:
            return web.Response(body=await respond(await request.read()))
        except ValueError as error:
            return _refusal(HTTPStatus.BAD_REQUEST, str(error))
        finally:
            open_sizes.remove(size)

    async def health(_: web.Request) -> web.Response:
        runner = request_handler.runner
        return web.json_response(
            {"status": "ok", "model": runner.name, "device": runner.network.device}
        )

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(request_handler.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    @web.middleware
    async def check_token(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        authorization = request.headers.get("Authorization", "")
        if request.path == HEALTH_PATH or is_allowed(authorization, settings):
            response = await handler(request)
        else:
            response = _refusal(HTTPStatus.UNAUTHORIZED, "model_token is missing or wrong")
        if request.path == PREDICT_PATH:
            request_handler.metrics.requests.labels(int(response.status)).inc()
        return response

    app = web.Application(client_max_size=MAX_REQUEST_BYTES + 1, middlewares=[check_token])
    app.router.add_post(PREDICT_PATH, partial(post, request_handler.respond))
    app.router.add_post(FORGET_PATH, partial(post, request_handler.forget))
    app.add_routes([web.get(HEALTH_PATH, health), web.get(METRICS_PATH, metrics)])
    return app


def _refusal(status: HTTPStatus, reason: str) -> web.Response:
    return web.Response(status=status, text=reason)


@contextmanager
def own_model_worker(settings: Settings, stream: str) -> Iterator[Settings]:
    """Run a model worker in a thread, and give settings with which the stream uses it.

    None is started if the stream needs no network, or if its `model_url` is set.
    """
    own = settings.of_stream(stream)
    if not own.uses_network or own.model_url != DEFAULT_URL:
        yield settings
        return
    runner = load_runner(own.network, settings)
    local = settings.model_copy(update=ANY_LOCAL_PORT)

    async def serve(stop: asyncio.Event, on_ready: Callable[[str], None]) -> None:
        await serve_until(stop, local, runner, on_ready)

    with running_in_thread(serve) as (address, _):
        own = own.model_copy(update={"model_url": (HttpUrl(address),)})
        yield settings.model_copy(update={"streams": {stream: own}})
