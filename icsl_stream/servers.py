"""Starting and stopping, as the worker's and the model worker's servers both do it."""

import asyncio
import os
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, contextmanager, suppress
from threading import Timer
from typing import Any, TypeVar

from aiohttp import web

from icsl_stream.errors import IcslError

T = TypeVar("T")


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


@contextmanager
def running_in_thread(
    serve: Callable[[asyncio.Event, Callable[[T], None]], Awaitable[None]],
) -> Iterator[tuple[T, Future[None]]]:
    """Run a server in a thread with an event loop of its own, until the block ends.

    `serve(stop, on_started)` calls `on_started` with a value for the caller, such as its address,
    and then runs until `stop` is set. The block gets that value, and a future that is done once
    the server has ended. An error that comes before `on_started` is raised here.
    """
    started: Future[tuple[T, Callable[[], object]]] = Future()

    async def run() -> None:
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()

        def on_started(value: T) -> None:
            started.set_result((value, lambda: loop.call_soon_threadsafe(stop.set)))

        await serve(stop, on_started)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, run())
        either: list[Future[Any]] = [started, running]
        wait(either, return_when=FIRST_COMPLETED)
        if not started.done():
            raise running.exception() or IcslError("the server stopped before it had started")
        value, stop_server = started.result()
        try:
            yield value, running
        finally:
            with suppress(RuntimeError):  # the loop is closed if the server has already ended
                stop_server()


def stop_signal() -> asyncio.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def exit_soon(status: int) -> None:
    """End the process in a second, if it has not ended by then.

    Python would wait for a thread that a slow model holds up. That thread's batch is safe to drop.
    """
    timer = Timer(1, os._exit, [status])
    timer.daemon = True
    timer.start()
