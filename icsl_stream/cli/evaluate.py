"""`icsl evaluate`: backtests a model on a file, without Kafka."""

from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from icsl_stream.cli import options
from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.errors import IcslError


def _check_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise BadParameter("expected a share from 0 to 1, such as 0.3")
    return share


MissingLabels = Annotated[
    float,
    Option(
        metavar="SHARE",
        callback=_check_share,
        help="The share of labels that never come. Their rows are still scored.",
    ),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="Picks the labels that never come.")]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class for PR-AUC.  [default: the rarer of two]")
]
ScoreFrom = Annotated[
    int | None,
    Option(
        min=0,
        metavar="ROW",
        help="Score every row from this one on, counting from 0, with a null as wrong.  "
        "[default: all that are not warming up]",
    ),
]
Predictions = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        callback=options.ending_in(".csv", ".jsonl", ".ndjson"),
        help="Write each prediction to a .csv or .jsonl file.",
    ),
]
Report = Annotated[
    Path | None,
    Option(
        metavar="FILE", callback=options.ending_in(".html", ".htm"), help="Write an .html report."
    ),
]


def evaluate(
    file: Annotated[Path, Argument(help=options.FILE_HELP)],
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: options.Delay = "0",
    time_column: options.TimeColumn = None,
    label_time_column: options.LabelTimeColumn = None,
    time_format: options.TimeFormat = None,
    missing_labels: MissingLabels = 0,
    seed: Seed = 0,
    positive: Positive = None,
    score_from: ScoreFrom = None,
    predictions: Predictions = None,
    report: Report = None,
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
    wait = options.read_delay(delay, time_column, label_time_column)  # before the slow imports

    import gc
    import logging

    from icsl_stream.cli.display import live_result, print_result
    from icsl_stream.cli.logs import log_to_stderr
    from icsl_stream.evaluation.backtest import backtest
    from icsl_stream.evaluation.files.sample_file import SampleFile
    from icsl_stream.evaluation.predictions_file import predictions_file
    from icsl_stream.evaluation.report.page import render_report
    from icsl_stream.evaluation.warm_up import warm_up
    from icsl_stream.output_file import output_file
    from icsl_stream.settings import load_settings
    from icsl_stream.settings.weights import wrong_model_message

    log_to_stderr(logging.WARNING)
    settings = load_settings(
        config, model=model, memory=memory, refresh=refresh, checkpoint=checkpoint, device=device
    )
    model_name = settings.of_stream(stream).model
    if checkpoint and model_name == "builtin" and not settings.gate_file:
        other = f"{checkpoint} is not a gate from `icsl train`: name its network with --model"
        raise IcslError(wrong_model_message(checkpoint) or other)
    times = time_column, label_time_column, time_format
    table = SampleFile(file, label, id_column, decimal, limit, *times, settings)
    rows = table.count_rows()
    if settings.of_stream(stream).uses_builtin:
        warm_up(rows)  # so that the speed is that of the stream
    gc.freeze()  # or each full collection would walk all that was imported
    gc.set_threshold(50_000)  # a batch makes many objects, and next to no cycles
    with ExitStack() as stack:
        page = stack.enter_context(output_file(report, file)) if report else None
        write = stack.enter_context(predictions_file(predictions, file)) if predictions else None
        result = backtest(
            table,
            settings,
            stream,
            wait,
            stack.enter_context(live_result(rows, verbose=not as_json)),
            missing_labels=missing_labels,
            seed=seed,
            positive=positive,
            score_from=score_from,
            on_predictions=write,
        )
        if page:
            setup = _describe_labels(wait, delay, label_time_column, missing_labels)
            page.write(render_report(result, file.name, {"Model": model_name} | setup))
    print_result(result, as_json=as_json)


def _describe_labels(
    wait: int | timedelta, text: str, label_time_column: str | None, missing_labels: float
) -> dict[str, str]:
    """The report's lines on how late the labels came, and how many never did."""
    delay = f"{wait:,} event{'s' * (wait != 1)}" if isinstance(wait, int) else text
    missing = {"Missing labels": f"{100 * missing_labels:g}%"} if missing_labels else {}
    return {"Label delay": f"by {label_time_column}" if label_time_column else delay} | missing
