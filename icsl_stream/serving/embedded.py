"""A model worker inside this process, for the demo."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from pydantic import HttpUrl

from icsl_stream.models.large.registry import load_runner
from icsl_stream.serving.server import serve_until
from icsl_stream.settings import Settings, StreamSettings

DEFAULT_URL = StreamSettings.model_fields["model_url"].default
LOCAL = {"model_host": "127.0.0.1", "model_port": 0}


@contextmanager
def own_model_worker(settings: Settings, stream: str) -> Iterator[Settings]:
    """Gives settings that lead to it. None is started for a stream that needs no network, or whose
    `model_url` is set."""
    own = settings.of_stream(stream)
    if not own.uses_network or own.model_url != DEFAULT_URL:
        yield settings
        return
    runner = load_runner(own.network, settings)
    ready: Future[tuple[str, Callable[[], object]]] = Future()

    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_ready(address: str) -> None:
            ready.set_result((address, lambda: loop.call_soon_threadsafe(stop.set)))

        try:
            await serve_until(stop, settings.model_copy(update=LOCAL), runner, on_ready)
        except Exception as error:
            ready.set_exception(error)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, run())
        address, stop = ready.result()
        try:
            own = own.model_copy(update={"model_url": (HttpUrl(address),)})
            yield settings.model_copy(update={"streams": {stream: own}})
        finally:
            stop()
