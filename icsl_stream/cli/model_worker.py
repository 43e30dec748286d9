"""`icsl model-worker`: serves a pretrained network to the workers."""

from typing import Annotated

from typer import Option

from icsl_stream.cli import options


def model_worker(
    model: Annotated[
        str | None,
        Option(
            metavar="NAME", help="tabpfn, tabicl, sequence or a registered one.  [default: tabpfn]"
        ),
    ] = None,
    checkpoint: options.Checkpoint = None,
    device: options.Device = None,
    host: Annotated[
        str | None, Option(help="Beyond loopback, set ICSL_MODEL_TOKEN.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(help="[default: 6070]")] = None,
    config: options.Config = None,
) -> None:
    """Serve a pretrained network to workers that run it, alone or in a blend."""
    import asyncio

    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.model_worker.server import serve_model
    from icsl_stream.settings import load_settings

    settings = load_settings(
        config, model=model, checkpoint=checkpoint, device=device, model_host=host, model_port=port
    )
    log_to_stderr(log_format=settings.log_format)
    asyncio.run(serve_model(settings))
