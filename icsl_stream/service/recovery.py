"""Brings tables up to the end of their changelogs."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from icsl_stream.errors import SetbackError
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.journal import Journal
from icsl_stream.service.reader import Reader


def replay_changelogs(
    cluster: Cluster,
    journals: Mapping[Partition, Journal],
    is_called_off: Callable[[], bool] = lambda: False,
) -> None:
    firsts, ends = cluster.first_offsets(journals), cluster.end_offsets(journals)
    for where, journal in journals.items():
        journal.rewind(firsts[where], ends[where])
    if starts := {at: j.next_offset for at, j in journals.items() if j.next_offset < ends[at]}:
        with closing(Reader(cluster.settings, starts)) as reader:
            message: Any
            for message in reader.until_end():
                if is_called_off():
                    raise SetbackError("recovery was called off")
                journal = journals[message.topic(), message.partition()]
                journal.replay(message.offset(), message.value())
    for where, journal in journals.items():
        journal.finish_replay(firsts[where])
