"""Reads the summary of each changelog partition from its last batch, without rebuilding a table.

Every batch carries the partition's layout, its progress, and the settings of the worker that wrote
it. The changelog has no retention, so these outlive all else in Kafka.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.internal.changelog import BatchAssembler, JournalBatch
from icsl_stream.kafka.internal.progress import Progress, TopicLayout
from icsl_stream.kafka.reader import read_between
from icsl_stream.kafka.topic_ids import is_same_topic
from icsl_stream.kafka.topic_rules import unequal_partitions
from icsl_stream.messages.binary import unpack

# The keys of the state table under which the summary is stored.
LAYOUT = b"!layout"
PROGRESS = b"!progress"
OWNER = b"!owner"
READ_GROWTH = 8  # each try to find the last whole batch reads this many times more records


class Owner(Struct, array_like=True, frozen=True):
    """The worker that wrote a batch."""

    name: str
    started_ms: int
    settings: bytes  # its packed `SharedSettings`


@dataclass(frozen=True)
class Summary:
    """What every batch of the changelog says about its partition."""

    layout: TopicLayout
    progress: Progress
    owner: Owner | None  # the first release named none

    @property
    def topic_ids(self) -> list[str]:
        """The ids of the ordered topic and of every input topic that has been read."""
        inputs = (origin.rpartition("/")[0] for origin in self.progress.start.routed)
        return [self.layout.topic_id, *inputs]

    def fits(self, ordered_id: str, ordered_end: int) -> bool:
        """Whether its offsets are those of the ordered topic as that is now."""
        return is_same_topic(self.layout.topic_id, ordered_id) and self.progress.end <= ordered_end


def summary_of(get: Callable[[bytes], bytes | None]) -> Summary | None:
    """Read a summary through the `get` of a table or of a batch's changes. None if it has none."""
    layout = get(LAYOUT)
    progress = get(PROGRESS)
    if layout is None or progress is None:
        return None
    owner = unpack(packed, Owner) if (packed := get(OWNER)) else None
    return Summary(TopicLayout.parse(layout.decode()), unpack(progress, Progress), owner)


def read_summaries(cluster: Cluster, numbers: Iterable[int]) -> dict[int, Summary]:
    """The summaries by partition number, for the partitions whose changelog holds a whole state."""
    summaries = {}
    for number, batch in _last_batches(cluster, numbers).items():
        if batch.has_whole_state and (summary := summary_of(unpack(batch.changes, Changes).get)):
            summaries[number] = summary
    return summaries


def read_layout(cluster: Cluster, ordered_id: str) -> TopicLayout:
    """The ordered topic's layout.

    A stream's state cannot move, so partitions that were added after the first batch stay unused.
    """
    topics = cluster.topics
    count = len(cluster.present_partitions(topics.ordered))
    if count != (changelogs := len(cluster.present_partitions(topics.changelog))):
        raise RetriableError(unequal_partitions(topics, count, changelogs))
    if first := read_summaries(cluster, [0]).get(0):
        count = first.layout.partitions
    return TopicLayout(ordered_id, count)


def _last_batches(cluster: Cluster, numbers: Iterable[int]) -> dict[int, JournalBatch]:
    partitions: list[Partition] = [(cluster.topics.changelog, number) for number in numbers]
    firsts = cluster.first_offsets(partitions)
    ends = cluster.end_offsets(partitions)
    found: dict[int, JournalBatch] = {}
    records = 1
    while partitions:
        starts = {at: max(firsts[at], ends[at] - records) for at in partitions}
        assemblers = {number: BatchAssembler() for _, number in partitions}
        message: Any
        for message in read_between(cluster.settings, starts, ends):
            number = message.partition()
            if whole := assemblers[number].add(message.offset(), message.value()):
                found[number] = whole[1]
        partitions = [at for at in partitions if at[1] not in found and starts[at] > firsts[at]]
        records *= READ_GROWTH
    return found
