"""`icsl replay`: sends a file to Kafka as events and labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from icsl_stream.cli import options
from icsl_stream.constants import DEFAULT_STREAM


def replay_file(
    file: Annotated[Path, Argument(help=options.FILE_HELP)],
    stream: options.Stream = DEFAULT_STREAM,
    label: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    delay: options.Delay = "0",
    time_column: options.TimeColumn = None,
    label_time_column: options.LabelTimeColumn = None,
    time_format: options.TimeFormat = None,
    limit: options.Limit = None,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Send a file to Kafka as events and labels.

    Without --id-column, ids are RUN-ROW: a random name for this run, and the row from 0.
    Without --time-column, the events have no time, as in a backtest of the file.
    A file with a bad row sends nothing. It goes to icsl's own input topics, never to yours.
    """
    wait = options.read_delay(delay, time_column, label_time_column)

    from secrets import token_hex

    from icsl_stream.cli.display import progress_bar
    from icsl_stream.evaluation.files.sample_file import SampleFile
    from icsl_stream.evaluation.samples import with_delay
    from icsl_stream.kafka.cluster import Cluster
    from icsl_stream.kafka.replay import first_timestamp, replay
    from icsl_stream.messages.inputs import Event
    from icsl_stream.settings import load_settings

    settings = load_settings(config, brokers=brokers, prefix=prefix)
    times = time_column, label_time_column, time_format
    table = SampleFile(file, label, id_column, decimal, limit, *times, settings)
    run = token_hex(4)
    events = 0
    labels = 0
    with progress_bar() as bar:
        lines = table.count_rows()
        cluster = Cluster(settings)
        inputs = cluster.partitions(cluster.topics.features, cluster.topics.labels)
        checked = with_delay(bar.track(table, lines, description="checking"), stream, wait)
        rows = sum(isinstance(record, Event) for record in checked)
        first_ms = first_timestamp(rows, cluster.latest_timestamps(inputs))
        task = bar.add_task("sending", total=rows)
        records = with_delay(table, stream, wait, f"{run}-")
        for chunk, _ in replay(cluster, records, first_ms):
            new_events = sum(isinstance(record, Event) for record in chunk)
            events += new_events
            labels += len(chunk) - new_events
            bar.update(task, completed=events)
    ids = f"from {id_column}" if id_column else f"{run}-ROW"
    print(f"Sent {events:,} events and {labels:,} labels to the stream {stream}, with ids {ids}.")
    if (topics := cluster.topics).users:
        sent_to = f"{topics.features} and {topics.labels}"
        print(f"They went to {sent_to}, and their predictions go to {topics.predictions}.")
