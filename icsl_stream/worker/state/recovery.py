"""Rebuilds tables from their changelogs, and a recreated changelog from the tables on disk."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.internal.changelog import journal_message
from icsl_stream.kafka.internal.progress import TopicLayout
from icsl_stream.kafka.internal.summaries import LAYOUT, PROGRESS, read_summaries, summary_of
from icsl_stream.kafka.publisher import Publisher
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.worker.state.journal import Journal
from icsl_stream.worker.state.table import StateTable

log = logging.getLogger("icsl")


def replay_changelogs(
    cluster: Cluster,
    journals: Mapping[Partition, Journal],
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Bring each journal's table up to the end of its changelog partition."""
    firsts = cluster.first_offsets(journals)
    ends = cluster.end_offsets(journals)
    for where, journal in journals.items():
        journal.rewind(firsts[where], ends[where])
    if starts := {at: j.next_offset for at, j in journals.items() if j.next_offset < ends[at]}:
        with closing(TopicReader(cluster.settings, starts)) as reader:
            message: Any
            for message in reader.until_end():
                if should_stop():
                    raise RetriableError("recovery was called off")
                journal = journals[message.topic(), message.partition()]
                journal.replay(message.offset(), message.value())
    for where, journal in journals.items():
        journal.finish_replay(firsts[where], ends[where])


def restore_changelogs(
    cluster: Cluster,
    earlier_tables: Iterable[Path],
    layout: TopicLayout,
    publisher: Publisher,
    beat: Callable[[], None],
) -> None:
    """Copy the tables of an earlier changelog topic to the new one's partitions that have no state.

    Only a table that was fed from the present ordered topic belongs to this deployment for certain.
    It need not be up to date, since it says from which offset of that topic to go on.
    """
    for path in earlier_tables:
        number = int(path.name)
        if number >= layout.partitions or read_summaries(cluster, [number]):
            continue
        with closing(StateTable(path)) as table:
            summary = summary_of(table.get)
            if summary and summary.layout.topic_id == layout.topic_id:
                log.warning("The changelog is new: restoring partition %d from %s", number, path)
                _copy_table(cluster, table, number, publisher, beat)


def _copy_table(
    cluster: Cluster, table: StateTable, number: int, publisher: Publisher, beat: Callable[[], None]
) -> None:
    where = cluster.topics.changelog, number
    journal = Journal(table)
    journal.copy_to_new_changelog(cluster.end_offsets([where])[where])
    summary: Changes = {key: table.get(key) for key in (LAYOUT, PROGRESS)}
    while journal.position.snapshots.began_at is not None:
        beat()
        parts = [journal_message(cluster.topics, number, p) for p in journal.write(dict(summary))]
        journal.confirm(publisher.append(parts)[number])
