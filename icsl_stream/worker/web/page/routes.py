"""Serves the status page and its assets. Kafka is read only while someone has the page open."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from time import time

from aiohttp import web
from jinja2 import Template

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.status.formatting import ago, percent, spans
from icsl_stream.templating import templates_of
from icsl_stream.worker.web.cached import Cached
from icsl_stream.worker.web.page.data import PageData, PageDataReader
from icsl_stream.worker.web.page.view import choose, classes_of

FRESH_S = 3  # how long one reading of Kafka is used
KAFKA_WAIT_S = 2  # a request waits no longer, and is then shown the last reading
STALE_S = 15  # the page says so if its reading is older
DROP_AFTER_S = 600  # without a request for this long, the reading is dropped to free its RAM
ASSETS = {"style.css": "text/css", "refresh.js": "text/javascript", "icon.svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Page:
    """The routes of the status page, with the cached reading that they share."""

    def __init__(self, cluster: Cluster, worker_name: str) -> None:
        self._cluster = cluster
        self._worker_name = worker_name
        self._drop_timer: asyncio.TimerHandle | None = None
        self._drop_data()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._show), *(web.get(f"/{name}", _asset) for name in ASSETS)]

    def _drop_data(self) -> None:
        self._data = Cached(PageDataReader(self._cluster).read, FRESH_S)

    async def _show(self, request: web.Request) -> web.Response:
        if self._drop_timer:
            self._drop_timer.cancel()
        self._drop_timer = asyncio.get_running_loop().call_later(DROP_AFTER_S, self._drop_data)
        data = self._data
        await data.refresh(KAFKA_WAIT_S)
        text = render(
            data.value,
            request.query,
            prefix=self._cluster.settings.prefix,
            worker=self._worker_name,
            problem=data.problem,
        )
        return web.Response(text=text, content_type="text/html", headers=HEADERS)


def render(found: PageData | None, query: Mapping[str, str], **state: object) -> str:
    """The page's HTML for a request's query. `found` is None before the first reading."""
    chosen = choose(found, query) if found else {}
    is_stale = not found or time() - found.time_ms / 1000 > STALE_S
    return _template().render(found=found, is_stale=is_stale, query=query, **chosen, **state)


async def _asset(request: web.Request) -> web.Response:
    name = request.path[1:]
    text = (files(__package__) / "assets" / name).read_text("utf-8")
    return web.Response(text=text, content_type=ASSETS[name], headers=HEADERS)


@cache
def _template() -> Template:
    templates = templates_of(__package__)
    templates.filters |= {
        "ago": ago,
        "classes": classes_of,
        "number": "{:,}".format,
        "percent": percent,
        "spans": spans,
        "utc": lambda ms: f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC",
    }
    return templates.get_template("page.html")
