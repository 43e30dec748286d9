"""Counts a deployment's lag: the events and labels that the engine has not processed yet."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

from icsl_stream.kafka.cluster import Cluster, Commit, Partition
from icsl_stream.kafka.internal.envelope import read_envelope
from icsl_stream.kafka.internal.progress import CommitMetadata
from icsl_stream.kafka.internal.resuming import find_starts
from icsl_stream.kafka.internal.shared_settings import SharedSettings
from icsl_stream.kafka.internal.summaries import read_summaries
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.kafka.topic_ids import TopicIds, is_same_topic


@dataclass(frozen=True)
class Lag:
    """The input records that wait, either for the router or in the ordered topic."""

    unrouted: int
    by_partition: dict[int, int]  # of the ordered topic
    is_exact: bool

    @property
    def total(self) -> int:
        return self.unrouted + sum(self.by_partition.values())


def read_lag(cluster: Cluster, max_bytes: float = inf) -> Lag:
    """Count the lag. Only `max_bytes` of the ordered topic are read; the rest is estimated."""
    ordered = cluster.partitions(cluster.topics.ordered)
    inputs = _inputs(cluster)
    ids = TopicIds(cluster).known(*{topic for topic, _ in ordered + inputs})
    commits = cluster.commits(ordered + inputs)  # in one request, so that no record is between
    metadata = {at: CommitMetadata.parse(commits[at].metadata) for at in ordered}
    done = {
        at: commits[at].offset
        for at, parsed in metadata.items()
        if commits[at].metadata and is_same_topic(parsed.topic_id, ids[at[0]])
    }
    routed = {at: _offset(commits[at], ids[at[0]]) for at in inputs}
    if len(done) < len(ordered):  # the group or the topic is new, so records may be routed again
        summaries = read_summaries(cluster, [number for _, number in ordered])
        routed = find_starts(cluster, inputs, ids, summaries, cluster.end_offsets(ordered)).starts
    unrouted = sum(map(len, _unread(cluster, routed).values()))
    unread = _unread(cluster, dict.fromkeys(ordered, 0) | done)
    counts, is_exact = _count_records(cluster, unread, max_bytes)
    for (_, number), parsed in metadata.items():
        counts[number] = max(counts[number], int(parsed.is_unfinished))
    return Lag(unrouted, counts, is_exact)


def count_unrouted(cluster: Cluster, inputs: list[Partition]) -> int:
    """How many records of these input partitions come after the group's committed offsets."""
    routed = {at: commit.offset for at, commit in cluster.commits(inputs).items()}
    return sum(map(len, _unread(cluster, routed).values()))


def _inputs(cluster: Cluster) -> list[Partition]:
    """The input partitions of these settings, and of the settings of the worker that routes."""
    names = set(cluster.topics.inputs)
    cluster.partitions(cluster.topics.changelog)  # names it, if it is missing
    if (first := read_summaries(cluster, [0]).get(0)) and first.owner:
        in_force = SharedSettings.unpack(first.owner.settings).input_topics
        names |= cluster.metadata.topics.keys() & in_force
    return cluster.partitions(*sorted(names))


def _offset(commit: Commit, topic_id: str) -> int:
    """The committed offset, or 0 if it was committed for an earlier topic of the same name."""
    return commit.offset if not commit.metadata or is_same_topic(commit.metadata, topic_id) else 0


def _unread(cluster: Cluster, positions: Mapping[Partition, int]) -> dict[Partition, range]:
    firsts = cluster.first_offsets(positions)
    ends = cluster.end_offsets(positions)
    return {at: range(max(offset, firsts[at]), ends[at]) for at, offset in positions.items()}


def _count_records(
    cluster: Cluster, unread: Mapping[Partition, range], max_bytes: float
) -> tuple[dict[int, int], bool]:
    """Count the input records in the unread envelopes, by partition, and say if that is exact.

    An offset stands for a whole envelope, so the envelopes have to be read. Past `max_bytes`, the
    rest of a partition is taken to be like its start or, if none was read, like the others.
    """
    opened: Counter[int] = Counter()
    counted: Counter[int] = Counter()
    is_exact = True
    if starts := {where: offsets.start for where, offsets in unread.items() if offsets}:
        with closing(TopicReader(cluster.settings, starts)) as reader:
            message: Any
            for message in reader.until_end():
                number = message.partition()
                envelope = read_envelope(message.value())
                opened[number] += 1
                if envelope and envelope.counts_at(message.offset()):
                    counted[number] += sum(records.count for records in envelope.stream_records)
                if (max_bytes := max_bytes - len(message)) < 0:
                    is_exact = False
                    break

    def estimate(number: int, envelopes: int) -> int:
        if not opened[number]:
            return envelopes * counted.total() // opened.total()
        return max(envelopes, opened[number]) * counted[number] // opened[number]

    counts = {n: counted[n] if is_exact else estimate(n, len(at)) for (_, n), at in unread.items()}
    return counts, is_exact
