"""The model worker. It holds only caches, which its clients can fill again."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from aiohttp import web

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.tabpfn.runner import TabPFNRunner
from icsl_stream.serving.http import listening, stop_signal
from icsl_stream.serving.wire import HEALTH_PATH, MAX_REQUEST_BYTES, PREDICT_PATH, Request
from icsl_stream.settings import Settings

log = logging.getLogger("icsl")


async def serve_model(settings: Settings) -> None:
    runner = TabPFNRunner(settings)
    stop = stop_signal()
    async with listening(_app(runner), settings.model_host, settings.model_port) as address:
        log.info("Model worker ready at %s, with TabPFN on %s", address, runner.device)
        await stop.wait()


def _app(runner: TabPFNRunner) -> web.Application:
    one_at_a_time = ThreadPoolExecutor(1)

    async def predict(request: web.Request) -> web.Response:
        body = await request.read()
        return await asyncio.wrap_future(one_at_a_time.submit(_answer, runner, body))

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok", "device": runner.device})

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.add_routes([web.post(PREDICT_PATH, predict), web.get(HEALTH_PATH, health)])
    return app


def _answer(runner: TabPFNRunner, body: bytes) -> web.Response:
    try:
        request = unpack(body, Request)
    except ValueError as error:
        return web.Response(status=HTTPStatus.BAD_REQUEST, text=f"not a request: {error}")
    if request.table is None and not runner.holds(request.stream, request.digest):
        return web.Response(status=HTTPStatus.CONFLICT, text="send the table")
    try:
        answer = runner.predict(request.stream, request.digest, request.table, request.queries)
    except ModelUnavailableError as error:
        log.warning("Stream %r: %s", request.stream, error)
        return web.Response(status=HTTPStatus.UNPROCESSABLE_ENTITY, text=str(error))
    return web.Response(body=pack(answer))
