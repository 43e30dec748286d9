from typing import Annotated

from typer import Option

from icsl_stream.cli import options


def model_worker(
    checkpoint: options.Checkpoint = None,
    device: options.Device = None,
    host: Annotated[
        str | None, Option(help="It has no authentication: keep it private.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(help="[default: 6070]")] = None,
    config: options.Config = None,
) -> None:
    """Serve TabPFN to workers that run with --model tabpfn."""
    import asyncio

    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.settings import load_settings

    settings = load_settings(
        config, checkpoint=checkpoint, device=device, model_host=host, model_port=port
    )
    from icsl_stream.serving.server import serve_model  # after the settings: torch is slow to load

    log_to_stderr()
    asyncio.run(serve_model(settings))
