import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from icsl_stream.cli import options
from icsl_stream.cli.display import live_result, print_result
from icsl_stream.cli.logs import log_to_stderr
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.csv_file import CsvFile
from icsl_stream.messages.inputs import DEFAULT_STREAM


def evaluate(
    file: Annotated[Path, Argument(help="A CSV file, or .csv.gz, with rows in stream order.")],
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: options.Delay = 0,
    limit: options.Limit = None,
    model: options.Model = None,
    memory: options.Memory = None,
    checkpoint: options.Checkpoint = None,
    device: options.Device = None,
    stream: options.Stream = DEFAULT_STREAM,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Backtest on a file, without Kafka.

    Each row is predicted before its label is learned, by the engine that the worker runs.
    """
    from icsl_stream.evaluation.backtest import backtest
    from icsl_stream.settings import load_settings

    log_to_stderr(logging.WARNING)
    settings = load_settings(
        config, model=model, memory=memory, checkpoint=checkpoint, device=device
    )
    if checkpoint and settings.of_stream(stream).model == "builtin":
        raise IcslError("the built-in model takes no checkpoint: add --model tabpfn")
    table = CsvFile(file, label, id_column, decimal, limit)
    with live_result(table.count_lines(), chatty=not as_json) as show:
        result = backtest(table, settings, stream, delay, show)
    print_result(result, as_json=as_json)
