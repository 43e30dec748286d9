from typing import Annotated

from typer import Option, Typer

from icsl_stream.cli import options
from icsl_stream.errors import IcslError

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
    from icsl_stream.service.admin import create_topics, find_problems
    from icsl_stream.service.cluster import Cluster
    from icsl_stream.settings import load_settings

    cluster = Cluster(
        load_settings(
            config, brokers=brokers, prefix=prefix, partitions=partitions, replicas=replicas
        )
    )
    created = create_topics(cluster)
    for name in cluster.topics.declared:
        print("created" if name in created else "exists ", name)
    if problems := find_problems(cluster):
        raise IcslError("; ".join(problems))


@app.command()
def check(
    brokers: options.Brokers = None, prefix: options.Prefix = None, config: options.Config = None
) -> None:
    """Fail unless every topic exists with the settings that it needs."""
    from icsl_stream.service.admin import find_problems
    from icsl_stream.service.cluster import Cluster
    from icsl_stream.settings import load_settings

    cluster = Cluster(load_settings(config, brokers=brokers, prefix=prefix))
    if problems := find_problems(cluster):
        raise IcslError("; ".join(problems))
    print(f"All {len(cluster.topics.declared)} topics are as declared.")
