"""`icsl tail`: prints a topic's messages as lines of JSON."""

from contextlib import closing
from itertools import chain, count, islice
from typing import Annotated

from typer import Argument, Option

from icsl_stream.cli import options
from icsl_stream.errors import IcslError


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
    as_read: Annotated[
        bool, Option("--as-read", help="Show events and labels as a worker would read them.")
    ] = False,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Watch a topic, one line of JSON per message.

    features, labels and predictions include the topics of yours that the settings name.
    """
    from icsl_stream.kafka.reader import TopicReader
    from icsl_stream.kafka.tail import line_as_read, line_of

    cluster = options.connect(config, brokers, prefix)
    topics = cluster.topics
    own = cluster.settings.own_topic(topic)
    names = {
        "features": topics.all_events,
        "labels": topics.all_labels,
        "predictions": [topics.predictions],
    }.get(topic, [own if own in topics.declared else topic])
    if as_read and not {*names} <= {*topics.all_events, *topics.all_labels}:
        raise IcslError(
            f"--as-read is for events and labels, and the settings have none in {topic}"
        )
    if len(names) > 1:  # so that settings can be tried before our own topics are made
        names = [name for name in names if name in topics.users or name in cluster.metadata.topics]
    if names[0] not in (*topics.declared, *topics.users, *cluster.metadata.topics):
        raise IcslError(f"there is no topic {topic}: try predictions, alerts or dead-letters")
    partitions = cluster.partitions(*names)
    starts = (cluster.first_offsets if from_beginning else cluster.end_offsets)(partitions)
    with closing(TopicReader(cluster.settings, starts)) as reader:
        endless = chain.from_iterable(reader.poll(0.1) for _ in count())
        for message in islice(endless if follow else reader.until_end(), limit):
            print((line_as_read if as_read else line_of)(message, topics), flush=True)
