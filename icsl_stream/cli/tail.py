from contextlib import closing
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from icsl_stream.cli import options
from icsl_stream.errors import IcslError

if TYPE_CHECKING:
    from confluent_kafka import Message


def tail(
    topic: Annotated[
        str,
        Argument(
            help="predictions, alerts, scores, dead-letters, features, labels or a full name."
        ),
    ],
    from_beginning: Annotated[
        bool, Option("--from-beginning", help="Start with the oldest message, not the next one.")
    ] = False,
    follow: Annotated[bool, Option(help="Wait for more at the end of the topic.")] = True,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Stop after N messages.")] = None,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Watch a topic, one line of JSON per message."""
    from icsl_stream.service.cluster import Cluster
    from icsl_stream.service.reader import Reader
    from icsl_stream.settings import load_settings

    cluster = Cluster(load_settings(config, brokers=brokers, prefix=prefix))
    full_name = f"{cluster.settings.prefix}.{topic}"
    name = full_name if full_name in cluster.topics.declared else topic
    if name not in cluster.topics.declared and name not in cluster.metadata.topics:
        raise IcslError(f"there is no topic {topic}: try predictions, alerts or dead-letters")
    partitions = cluster.partitions(name)
    starts = (cluster.first_offsets if from_beginning else cluster.end_offsets)(partitions)
    with closing(Reader(cluster.settings, starts)) as reader:
        endless = chain.from_iterable(reader.poll(0.1) for _ in count())
        for message in islice(endless if follow else reader.until_end(), limit):
            print(_line(message, name == cluster.topics.dead_letters), flush=True)


def _line(message: "Message", is_dead_letter: bool) -> str:
    """Always JSON, which also keeps a record's control characters off the terminal."""
    import orjson

    value = message.value()
    if not is_dead_letter:
        try:
            return orjson.dumps(orjson.loads(value or b"")).decode()
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            pass
    fields = dict(message.headers() or ()) | {"value": value}
    return orjson.dumps(fields, default=lambda raw: raw.decode(errors="backslashreplace")).decode()
