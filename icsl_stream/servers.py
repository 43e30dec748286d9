"""What the workers' HTTP servers have in common."""

import asyncio
import os
import signal
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Timer

from aiohttp import web

from icsl_stream.errors import IcslError


@asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[str]:
    """Serve `app`, and give the address. A handler is cancelled when its client hangs up."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise IcslError(f"cannot listen on {host}:{port}: {cause}") from None
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def stop_signal() -> asyncio.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def exit_soon(status: int) -> None:
    """Python would wait for a thread that a slow model holds up. Its batch is safe to drop."""
    timer = Timer(1, os._exit, [status])
    timer.daemon = True
    timer.start()
