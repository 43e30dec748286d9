"""`icsl topics`: creates and checks the Kafka topics."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from icsl_stream.cli import options

if TYPE_CHECKING:
    from icsl_stream.kafka.topic_rules import Problem

app = Typer(help="Create or check the Kafka topics.", no_args_is_help=True)


@app.command()
def create(
    partitions: Annotated[
        int | None, Option(help="Also the most workers that can share the load.  [default: 8]")
    ] = None,
    replicas: Annotated[int | None, Option(help="[default: one per broker, up to 3]")] = None,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Create the topics that are missing. Those that exist are left alone."""
    from icsl_stream.kafka.admin import create_topics, find_problems

    cluster = options.connect(config, brokers, prefix, partitions=partitions, replicas=replicas)
    created = create_topics(cluster)
    for name in cluster.topics.declared:
        print("created" if name in created else "exists ", name)
    for name in cluster.topics.users:
        print("yours  ", name)
    problems = find_problems(cluster)
    _report(problems)
    if any(problem.fatal for problem in problems):
        raise Exit(1)


@app.command()
def check(
    brokers: options.Brokers = None, prefix: options.Prefix = None, config: options.Config = None
) -> None:
    """Fail unless every topic exists with safe settings.

    No worker starts while there is an error. Workers log a warning, and go on.
    """
    from icsl_stream.kafka.admin import find_problems

    cluster = options.connect(config, brokers, prefix)
    if problems := find_problems(cluster):
        _report(problems)
        raise Exit(1)
    print(f"All {len(cluster.topics.declared)} topics are as declared.")


def _report(problems: "list[Problem]") -> None:
    for problem in problems:
        print(f"icsl: {'error' if problem.fatal else 'warning'}: {problem.text}", file=sys.stderr)
