"""`icsl memory`: shows, exports, imports and erases what a stream remembers."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from icsl_stream.cli import options
from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.errors import IcslError

if TYPE_CHECKING:
    from icsl_stream.kafka.memory_client import MemoryClient
    from icsl_stream.settings import Settings

IDS_PER_COMMAND = 200  # so that a command is a small Kafka record, however many ids are given
WAIT_S = 120

Timeout = Annotated[
    float, Option(min=0.1, metavar="SECONDS", help="How long to wait for each answer of a worker.")
]

app = Typer(
    help="Inspect and manage a stream's memory, on a running deployment.", no_args_is_help=True
)


@app.command()
def show(
    stream: options.Stream = DEFAULT_STREAM,
    timeout: Timeout = WAIT_S,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show how many rows a stream remembers, of which classes and features."""
    import orjson

    with _memory_client(_settings(config, brokers, prefix), stream, timeout) as client:
        found = client.ask("show")
    if as_json:
        print(orjson.dumps({"stream": stream} | found).decode())
        return
    lines = {
        "model": f"{found['model']}, with the memory {found['memory']}",
        "rows": f"{found['rows']:,}, of which {found['long_term_rows']:,} are long-term",
        "labels_seen": f"{found['labels_seen']:,}",
        "pending": f"{found['pending']:,}",
        "classes": _listed([f"{name!r} {rows:,}" for name, rows in found["classes"].items()]),
        "numbers": _listed([repr(name) for name in found["numbers"]]),
        "categories": _listed([repr(name) for name in found["categories"]]),
        "keys": _listed([repr(name) for name in found.get("keys", ())]),
        "long memory": f"{found.get('long_memory_rows', 0):,} rows",
        "members": _listed(found.get("members", [])),
    }
    print("\n".join(f"{name:<13}{text}" for name, text in lines.items()))


@app.command()
def export(
    file: Annotated[
        Path | None,
        Argument(
            callback=options.ending_in(".jsonl", ".ndjson"),
            help="A .jsonl file.  [default: standard output]",
        ),
    ] = None,
    stream: options.Stream = DEFAULT_STREAM,
    timeout: Timeout = WAIT_S,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Write the remembered rows as JSON Lines, oldest first."""
    from icsl_stream.evaluation.export_file import write_export
    from icsl_stream.output_file import output_file

    with _memory_client(_settings(config, brokers, prefix), stream, timeout) as client:
        if file is None:
            write_export(client.export(), sys.stdout.buffer)
            return
        with output_file(file) as output:
            rows = write_export(client.export(), output.buffer)
    print(f"Wrote {rows:,} rows to {file}.")


@app.command("import")
def import_history(
    file: Annotated[Path, Argument(help=f"An export, or {options.FILE_HELP}")],
    stream: options.Stream = DEFAULT_STREAM,
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: options.Delay = "0",
    time_column: options.TimeColumn = None,
    time_format: options.TimeFormat = None,
    limit: options.Limit = None,
    timeout: Timeout = WAIT_S,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Learn a file of history, so that a stream starts warm. Nothing is predicted or scored.

    A file with a bad row changes nothing. Rows whose ids the stream knows are skipped, so an
    import that was cut short can be run again. Give the labels the --delay that they have live.
    """
    wait = options.read_delay(delay, time_column, None)

    from icsl_stream.cli.display import progress_bar
    from icsl_stream.evaluation.files.sample_file import SampleFile
    from icsl_stream.evaluation.import_file import ImportFile, in_chunks

    settings = _settings(config, brokers, prefix)
    table = SampleFile(
        file, label, id_column, decimal, limit, time_column, None, time_format, settings
    )
    history = ImportFile(table, settings.of_stream(stream).default_label)
    imported = 0
    with _memory_client(settings, stream, timeout) as client, progress_bar() as bar:
        checked = bar.track(history, history.about_rows, description="checking")
        rows = history.check(checked, client.classes())
        task = bar.add_task("importing", total=rows)
        for answer in client.ask_each("import", "rows", in_chunks(history.parts(wait))):
            imported += answer["imported"]
            bar.advance(task, answer["imported"] + answer["skipped"])
    print(f"Imported {imported:,} rows into the stream {stream}.")
    for count, why in ((rows - imported, "with known ids"), (history.unlabelled, "with no label")):
        if count:
            print(f"Skipped {count:,} {why}.")


@app.command()
def forget(
    ids: Annotated[list[str] | None, Argument(metavar="ID...", help="Ids of events.")] = None,
    where: Annotated[
        str | None,
        Option(metavar="FEATURE=VALUE", help="Erase a key's history and all of its events."),
    ] = None,
    stream: options.Stream = DEFAULT_STREAM,
    timeout: Timeout = WAIT_S,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Erase events from the memory, the waiting events and the models' caches.

    They are gone from the internal topics within 15 days.
    """
    from icsl_stream.messages.inputs import MAX_TEXT_CHARS

    if bool(ids) == (where is not None):
        raise BadParameter("expected either ids or --where")
    if not ids:
        _forget_key(_settings(config, brokers, prefix), stream, timeout, where or "")
        return
    if not all(0 < len(each) <= MAX_TEXT_CHARS and each.isprintable() for each in ids):
        raise IcslError(f"an id is printable text of 1 to {MAX_TEXT_CHARS} characters")
    ids = list(dict.fromkeys(ids))
    chunks = [ids[at : at + IDS_PER_COMMAND] for at in range(0, len(ids), IDS_PER_COMMAND)]
    with _memory_client(_settings(config, brokers, prefix), stream, timeout) as client:
        answers = client.ask_each("forget", "ids", chunks)
        found = [was_held for answer in answers for was_held in answer["found"]]
    for event_id, was_held in zip(ids, found, strict=True):
        print(f"Forgot {event_id}." if was_held else f"The stream {stream} holds no id {event_id}.")


@app.command()
def reset(
    stream: options.Stream = DEFAULT_STREAM,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for a confirmation.")] = False,
    timeout: Timeout = WAIT_S,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Start a stream anew: delete its memory, waiting events, classes, features and scores."""
    with _memory_client(_settings(config, brokers, prefix), stream, timeout) as client:
        found = client.ask("show")
        held = f"{found['rows']:,} remembered rows and {found['pending']:,} waiting events"
        if not yes:
            if sys.stdin.isatty():
                question = f"Delete the {held} of the stream {stream}? [y/N] "
                print(question, end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise IcslError("the reset was not confirmed, and nothing has changed: add --yes")
        client.ask("reset")
    print(f"Reset the stream {stream}, which had {held}.")


def _forget_key(settings: "Settings", stream: str, timeout_s: float, where: str) -> None:
    name, _, value = (part.strip() for part in where.partition("="))
    if not (name and value):
        raise BadParameter("expected FEATURE=VALUE, such as card=4011", param_hint="'--where'")
    events = 0
    page = 0
    with _memory_client(settings, stream, timeout_s) as client:
        while page is not None:
            answer = client.ask("forget_key", where={name: value}, start=page)
            if not (answer["has_feature"] or events):
                raise IcslError(f"the stream {stream} has no feature {name!r}: see `memory show`")
            events += answer["events"]
            page = answer["next"]
    print(f"Forgot the history of {name}={value}, and {events:,} event{'s' * (events != 1)}.")


def _settings(config: Path | None, brokers: str | None, prefix: str | None) -> "Settings":
    from icsl_stream.settings import load_settings

    return load_settings(config, brokers=brokers, prefix=prefix)


@contextmanager
def _memory_client(settings: "Settings", stream: str, timeout_s: float) -> Iterator["MemoryClient"]:
    from icsl_stream.kafka.cluster import Cluster
    from icsl_stream.kafka.memory_client import MemoryClient

    with closing(MemoryClient(Cluster(settings), stream, timeout_s)) as client:
        yield client


def _listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more or "none"
