from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument

from icsl_stream.cli import evaluate_options as own
from icsl_stream.cli import options
from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.errors import IcslError


def evaluate(
    file: Annotated[Path, Argument(help=options.FILE_HELP)],
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: own.Delay = "0",
    time_column: own.TimeColumn = None,
    label_time_column: own.LabelTimeColumn = None,
    time_format: own.TimeFormat = None,
    missing_labels: own.MissingLabels = 0,
    seed: own.Seed = 0,
    positive: own.Positive = None,
    score_from: own.ScoreFrom = None,
    predictions: own.Predictions = None,
    report: own.Report = None,
    limit: options.Limit = None,
    model: options.Model = None,
    memory: options.Memory = None,
    refresh: options.Refresh = None,
    checkpoint: options.Checkpoint = None,
    device: options.Device = None,
    stream: options.Stream = DEFAULT_STREAM,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Backtest on a file, without Kafka.

    Each row is predicted before its label is learned, by the engine that the worker runs.
    """
    wait = own.read_delay(delay, time_column, label_time_column)  # before the slow imports

    import gc
    import logging

    from icsl_stream.cli.display import live_result, print_result
    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.evaluation.backtest import backtest
    from icsl_stream.evaluation.files.sample_file import SampleFile
    from icsl_stream.evaluation.predictions_file import predictions_file
    from icsl_stream.evaluation.report.page import render_report
    from icsl_stream.output_file import output_file
    from icsl_stream.settings import load_settings
    from icsl_stream.settings.weights import misfit

    log_to_stderr(logging.WARNING)
    settings = load_settings(
        config, model=model, memory=memory, refresh=refresh, checkpoint=checkpoint, device=device
    )
    model_name = settings.of_stream(stream).model
    if checkpoint and model_name == "builtin" and not settings.gate_file:
        other = f"{checkpoint} is not a gate from `icsl train`: name its network with --model"
        raise IcslError(misfit(checkpoint) or other)
    times = time_column, label_time_column, time_format
    table = SampleFile(file, label, id_column, decimal, limit, *times, settings)
    rows = table.count_rows()
    gc.freeze()  # or each full collection would walk all that was imported
    with ExitStack() as stack:
        page = stack.enter_context(output_file(report, file)) if report else None
        write = stack.enter_context(predictions_file(predictions, file)) if predictions else None
        result = backtest(
            table,
            settings,
            stream,
            wait,
            stack.enter_context(live_result(rows, chatty=not as_json)),
            missing_labels=missing_labels,
            seed=seed,
            positive=positive,
            score_from=score_from,
            on_predictions=write,
        )
        if page:
            setup = own.describe(wait, delay, label_time_column, missing_labels)
            page.write(render_report(result, file.name, {"Model": model_name} | setup))
    print_result(result, as_json=as_json)
