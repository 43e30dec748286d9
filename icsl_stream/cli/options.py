"""The command-line options that several commands share.

An option that stands for a setting is None when it is not given, so that the settings file and the
`ICSL_*` variables apply.
"""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from icsl_stream.constants import MemoryName

if TYPE_CHECKING:
    from icsl_stream.kafka.cluster import Cluster

FILE_HELP = "CSV, JSON Lines, ARFF (each also as .gz) or Parquet, with rows in stream order."


def connect(
    config: Path | None, brokers: str | None, prefix: str | None, **flags: Any
) -> "Cluster":
    """Load the settings, with these flags on top, and connect to the Kafka cluster they name."""
    from icsl_stream.kafka.cluster import Cluster
    from icsl_stream.settings import load_settings

    return Cluster(load_settings(config, brokers=brokers, prefix=prefix, **flags))


def ending_in(*suffixes: str) -> Callable[[Path | None], Path | None]:
    """An option's callback, which refuses a file name that has none of these suffixes."""

    def check(path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise BadParameter(f"expected a name that ends in {' or '.join(suffixes)}")
        return path

    return check


def _check_stream(name: str) -> str:
    from icsl_stream.messages.inputs import MAX_TEXT_CHARS, is_stream_name

    if not is_stream_name(name):
        raise BadParameter(f"expected printable text of 1 to {MAX_TEXT_CHARS} characters")
    return name


Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
Brokers = Annotated[
    str | None, Option(metavar="HOST:PORT,...", help="Kafka brokers.  [default: localhost:9092]")
]
Prefix = Annotated[str | None, Option(help="What the topics' names start with.  [default: icsl]")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="builtin, blend, tabpfn, tabicl, sequence, majority or a registered one.  "
        "[default: builtin]",
    ),
]
Refresh = Annotated[
    int | None,
    Option(metavar="N", help="Rebuild the context every N labels.  [default: the model's]"),
]
Memory = Annotated[
    MemoryName | None,
    Option(
        metavar="NAME",
        help="Which rows the model sees: dual, window, reservoir, prototypes, uncertainty, "
        "retrieval, shrinking, or paper for Algorithm 1 exactly.  [default: reservoir]",
    ),
]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="A network's weights, or a gate from `icsl train`.")
]
Device = Annotated[
    str | None, Option(help="For a network: cpu, cuda or cuda:N.  [default: CUDA if present]")
]

Stream = Annotated[str, Option(help="The stream's name.", callback=_check_stream)]
LabelColumn = Annotated[
    str | None, Option("--label", metavar="COL", help="[default: label, else the last column]")
]
IdColumn = Annotated[
    str | None, Option(metavar="COL", help="A column of ids, which is not a feature.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where the file leaves it open.")
]
RowDelay = Annotated[
    int, Option(min=0, metavar="N", help="Give each label only after N more events.")
]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Stop after N rows.")]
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


def read_delay(
    text: str, time_column: str | None, label_time_column: str | None
) -> int | timedelta:
    """The value of `--delay`: a number of events, or a time."""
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


def _read_duration(text: str) -> timedelta | None:
    from pydantic import TypeAdapter, ValidationError

    from icsl_stream.settings.values import Duration

    try:  # a setting takes a bare number for seconds, which here would be a slip
        return TypeAdapter(Duration).validate_python(text) if text[-1:].isalpha() else None
    except ValidationError:
        return None
