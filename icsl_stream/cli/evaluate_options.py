"""The options that only `evaluate` has."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option


def ending_in(*suffixes: str) -> Callable[[Path | None], Path | None]:
    def check(path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise BadParameter(f"expected a name that ends in {' or '.join(suffixes)}")
        return path

    return check


def _check_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise BadParameter("expected a share from 0 to 1, such as 0.3")
    return share


Delay = Annotated[
    str,
    Option(
        metavar="N|TIME",
        help="Give each label only after N more events, or after a time such as 30m or 3d.",
    ),
]
TimeColumn = Annotated[
    str | None, Option(metavar="COL", help="A column of event times, which is not a feature.")
]
LabelTimeColumn = Annotated[
    str | None, Option(metavar="COL", help="A column of the times at which the labels came.")
]
TimeFormat = Annotated[
    Literal["day-first", "month-first", "s", "ms", "d"] | None,
    Option(help="The order of dates, or the unit of numbers, where the file leaves it open."),
]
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
        callback=ending_in(".csv", ".jsonl", ".ndjson"),
        help="Write each prediction to a .csv or .jsonl file.",
    ),
]
Report = Annotated[
    Path | None,
    Option(metavar="FILE", callback=ending_in(".html", ".htm"), help="Write an .html report."),
]


def read_delay(
    text: str, time_column: str | None, label_time_column: str | None
) -> int | timedelta:
    if label_time_column:
        if text != "0" or not time_column:
            problem = "it needs --time-column, and takes the place of --delay"
            raise BadParameter(problem, param_hint="'--label-time-column'")
        return timedelta(0)
    if text.isdecimal() and len(text) < 19:
        return int(text)
    if (wait := _read_duration(text)) and time_column:
        return wait
    expected = "expected a number of events, or a time such as 30s, 15m, 12h or 3d"
    raise BadParameter("a time needs --time-column" if wait else expected, param_hint="'--delay'")


def describe(
    wait: int | timedelta, text: str, label_time_column: str | None, missing_labels: float
) -> dict[str, str]:
    delay = f"{wait:,} event{'s' * (wait != 1)}" if isinstance(wait, int) else text
    missing = {"Missing labels": f"{100 * missing_labels:g}%"} if missing_labels else {}
    return {"Label delay": f"by {label_time_column}" if label_time_column else delay} | missing


def _read_duration(text: str) -> timedelta | None:
    from pydantic import TypeAdapter, ValidationError

    from icsl_stream.settings.values import Duration

    try:  # a setting takes a bare number for seconds, which here would be a slip
        return TypeAdapter(Duration).validate_python(text) if text[-1:].isalpha() else None
    except ValidationError:
        return None
