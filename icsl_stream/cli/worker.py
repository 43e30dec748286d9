"""`icsl worker`: runs a worker, which turns events and labels on Kafka into predictions."""

import os
import signal
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from icsl_stream.cli import options


def worker(
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where RocksDB lives.  [default: icsl-data]")
    ] = None,
    web_host: Annotated[
        str | None, Option(help="For the page, /metrics and the probes.  [default: 127.0.0.1]")
    ] = None,
    web_port: Annotated[int | None, Option(help="[default: 6066]")] = None,
    log_format: Annotated[Literal["text", "json"] | None, Option(help="[default: text]")] = None,
    label_wait: Annotated[
        str | None,
        Option(metavar="TIME", help="How long an event waits for its label.  [default: 120d]"),
    ] = None,
    model: options.Model = None,
    memory: options.Memory = None,
    refresh: options.Refresh = None,
    model_url: Annotated[
        str | None,
        Option(metavar="URL,...", help="The model workers.  [default: http://127.0.0.1:6070]"),
    ] = None,
    config: options.Config = None,
    accept_changes: Annotated[
        bool,
        Option(
            "--accept-changes",
            help="Start even if these settings lose something that the deployment's present ones "
            "keep, as a shorter label wait, a smaller memory or a dropped input topic does.",
        ),
    ] = False,
) -> None:
    """Turn events and labels into predictions and alerts.

    Workers with the same prefix share the streams. SIGTERM or Ctrl-C stops one cleanly.
    """
    # Until the worker sets its own handler, there is no work to finish, so SIGTERM exits at once.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))

    import asyncio

    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.settings import load_settings
    from icsl_stream.worker.web.server import serve_worker

    settings = load_settings(
        config,
        brokers=brokers,
        prefix=prefix,
        data_dir=data_dir,
        web_host=web_host,
        web_port=web_port,
        log_format=log_format,
        label_wait=label_wait,
        model=model,
        memory=memory,
        refresh=refresh,
        model_url=model_url,
    )
    log_to_stderr(log_format=settings.log_format)
    asyncio.run(serve_worker(settings, accepts_changes=accept_changes))
