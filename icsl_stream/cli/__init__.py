"""The `icsl` command line, with one module for each command.

A command imports the rest of the package only when it runs, so that `icsl --help` is quick. The
docstring of a command's function is its help text.
"""

import sys
from io import TextIOWrapper

import typer

from icsl_stream.cli import (
    dead_letters,
    demo,
    evaluate,
    memory,
    model_worker,
    replay,
    status,
    tail,
    topics,
    train,
    worker,
)
from icsl_stream.errors import IcslError

app = typer.Typer(
    help="Classify drifting tabular streams on Kafka by in-context learning. "
    "Start with `icsl demo`.\n\nEvery setting is also an ICSL_* variable, and a key of the "
    "TOML file that --config names.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo.demo)
app.command()(evaluate.evaluate)
app.add_typer(topics.app, name="topics")
app.command()(worker.worker)
app.command()(model_worker.model_worker)
app.command("replay")(replay.replay_file)
app.command()(tail.tail)
app.command()(status.status)
app.add_typer(memory.app, name="memory")
app.add_typer(dead_letters.app, name="dead-letters")
app.command()(train.train)


def main() -> None:
    """Run a command. An expected failure is printed as one line, without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # labels are in any script, whatever the locale
    try:
        sys.exit(app(prog_name="icsl", standalone_mode=False))
    except IcslError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except Exception as error:
        from confluent_kafka import KafkaException

        if not isinstance(error, KafkaException):
            raise
        _fail(f"Kafka: {error.args[0].str()}", 1)


def _fail(message: str, status: int) -> None:
    is_help = message.startswith("Usage:")
    print(message if is_help else "icsl: " + " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
