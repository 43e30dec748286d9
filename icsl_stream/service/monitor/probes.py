"""Liveness and readiness."""

import logging
from http import HTTPStatus

from aiohttp import web

from icsl_stream.service.worker import Worker
from icsl_stream.settings import Settings

log = logging.getLogger("icsl")


def probe_routes(worker: Worker, settings: Settings) -> list[web.RouteDef]:
    logged: set[str] = set()

    async def ready(_: web.Request) -> web.Response:
        if not worker.is_ready:
            return web.json_response({"status": "starting"}, status=HTTPStatus.SERVICE_UNAVAILABLE)
        return web.json_response({"status": "ok"})

    async def live(_: web.Request) -> web.Response:
        for duty in worker.duties:
            if (silent_s := duty.pulse.silent_s) > settings.stuck_after.total_seconds():
                if duty.name not in logged:
                    logged.add(duty.name)
                    stack = duty.pulse.stack()
                    log.error(
                        "The %s duty has been stuck for %d s:\n%s", duty.name, silent_s, stack
                    )
                body = {"status": "stuck", "duty": duty.name}
                return web.json_response(body, status=HTTPStatus.SERVICE_UNAVAILABLE)
        logged.clear()
        return web.json_response({"status": "ok"})

    return [web.get("/health", ready), web.get("/ready", ready), web.get("/live", live)]
