"""`icsl demo`: runs a worker on an embedded broker, and shows how well it predicts."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument

from icsl_stream.cli import options
from icsl_stream.constants import DEFAULT_STREAM

GENERATED_ROWS = 30_000


def demo(
    file: Annotated[
        Path | None, Argument(help=f"{options.FILE_HELP}  [default: generated card payments]")
    ] = None,
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: options.RowDelay = 0,
    limit: options.Limit = None,
    model: options.Model = None,
    checkpoint: options.Checkpoint = None,
    device: options.Device = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Run the whole pipeline on an embedded broker.

    A real worker, with RocksDB, reads events and labels from a Kafka mock inside this process.
    A network gets a model worker there too. Nothing is kept afterwards.
    """
    import logging

    from icsl_stream.cli.display import live_result, print_result
    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.evaluation.files.sample_file import SampleFile
    from icsl_stream.evaluation.generator import demo_payments
    from icsl_stream.evaluation.samples import Sample
    from icsl_stream.model_worker.server import own_model_worker
    from icsl_stream.settings import load_settings
    from icsl_stream.worker.demo import run_demo

    log_to_stderr(logging.WARNING, logging.CRITICAL)
    settings = load_settings(config, model=model, checkpoint=checkpoint, device=device)
    samples: Iterable[Sample]
    if file:
        samples = table = SampleFile(file, label, id_column, decimal, limit, settings=settings)
        rows = table.count_rows()
    else:
        rows = limit or GENERATED_ROWS
        samples = islice(demo_payments(), rows)
    with (
        own_model_worker(settings, DEFAULT_STREAM) as settings,
        live_result(rows, verbose=not as_json) as show,
    ):
        result = run_demo(samples, rows, settings, DEFAULT_STREAM, delay, show)
    print_result(result, as_json=as_json)
