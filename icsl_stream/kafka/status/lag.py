"""Events and labels that no engine has worked through: not yet routed, or in the internal topic."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

from icsl_stream.kafka.cluster import Cluster, Commit, Partition
from icsl_stream.kafka.internal.envelope import read_envelope
from icsl_stream.kafka.internal.progress import CommitNote
from icsl_stream.kafka.internal.resuming import find_starts
from icsl_stream.kafka.internal.shared_settings import SharedSettings
from icsl_stream.kafka.internal.summaries import read_summaries
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.kafka.topic_ids import TopicIds, is_same_topic


@dataclass(frozen=True)
class Lag:
    unrouted: int
    by_partition: dict[int, int]
    is_exact: bool

    @property
    def total(self) -> int:
        return self.unrouted + sum(self.by_partition.values())


def read_lag(cluster: Cluster, most_bytes: float = inf) -> Lag:
    """Past `most_bytes` of the internal topic, the rest is estimated."""
    ordered, inputs = cluster.partitions(cluster.topics.ordered), _inputs(cluster)
    ids = TopicIds(cluster).known(*{topic for topic, _ in ordered + inputs})
    commits = cluster.commits(ordered + inputs)  # in one request, so that no record is between
    notes = {at: CommitNote.parse(commits[at].note) for at in ordered}
    done = {
        at: commits[at].offset
        for at, note in notes.items()
        if commits[at].note and is_same_topic(note.topic_id, ids[at[0]])
    }
    routed = {at: _offset(commits[at], ids[at[0]]) for at in inputs}
    if len(done) < len(ordered):  # the group or the topic is new, so records may be routed again
        summaries = read_summaries(cluster, [number for _, number in ordered])
        routed = find_starts(cluster, inputs, ids, summaries, cluster.end_offsets(ordered)).starts
    unrouted = sum(map(len, _unread(cluster, routed).values()))
    unread = _unread(cluster, dict.fromkeys(ordered, 0) | done)
    counts, is_exact = _count_records(cluster, unread, most_bytes)
    for (_, number), note in notes.items():
        counts[number] = max(counts[number], int(note.is_unfinished))
    return Lag(unrouted, counts, is_exact)


def count_unrouted(cluster: Cluster, inputs: list[Partition]) -> int:
    routed = {at: commit.offset for at, commit in cluster.commits(inputs).items()}
    return sum(map(len, _unread(cluster, routed).values()))


def _inputs(cluster: Cluster) -> list[Partition]:
    """Those of these settings, and those of the worker that routes."""
    names = set(cluster.topics.inputs)
    cluster.partitions(cluster.topics.changelog)  # names it, if it is missing
    if (first := read_summaries(cluster, [0]).get(0)) and first.owner:
        in_force = SharedSettings.unpack(first.owner.settings).input_topics
        names |= cluster.metadata.topics.keys() & in_force
    return cluster.partitions(*sorted(names))


def _offset(commit: Commit, topic_id: str) -> int:
    return commit.offset if not commit.note or is_same_topic(commit.note, topic_id) else 0


def _unread(cluster: Cluster, positions: Mapping[Partition, int]) -> dict[Partition, range]:
    firsts, ends = cluster.first_offsets(positions), cluster.end_offsets(positions)
    return {at: range(max(offset, firsts[at]), ends[at]) for at, offset in positions.items()}


def _count_records(
    cluster: Cluster, unread: Mapping[Partition, range], most_bytes: float
) -> tuple[dict[int, int], bool]:
    """By partition, and whether that is exact. Offsets count envelopes, so these are opened.

    The rest of a partition is taken to be like its start, or if none was read, like the others.
    """
    opened: Counter[int] = Counter()
    records: Counter[int] = Counter()
    is_exact = True
    if starts := {where: offsets.start for where, offsets in unread.items() if offsets}:
        with closing(TopicReader(cluster.settings, starts)) as reader:
            message: Any
            for message in reader.until_end():
                number, envelope = message.partition(), read_envelope(message.value())
                opened[number] += 1
                if envelope and envelope.counts_at(message.offset()):
                    records[number] += sum(run.count for run in envelope.runs)
                if (most_bytes := most_bytes - len(message)) < 0:
                    is_exact = False
                    break

    def estimate(number: int, envelopes: int) -> int:
        if not opened[number]:
            return envelopes * records.total() // opened.total()
        return max(envelopes, opened[number]) * records[number] // opened[number]

    counts = {n: records[n] if is_exact else estimate(n, len(at)) for (_, n), at in unread.items()}
    return counts, is_exact
