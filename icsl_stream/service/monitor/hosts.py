"""Refuses DNS rebinding: a web site that points its own name at this port, to read from it."""

from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from icsl_stream.settings import Settings

PROBES = ("/health", "/ready", "/live")  # they tell nothing, and load balancers use any name


def known_hosts_only(settings: Settings) -> Middleware:
    """From the network, a port has names that we cannot know, unless they are given."""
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
