"""Events and labels that no engine has read: not yet routed, or in the internal topic."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.envelope import read_envelope
from icsl_stream.service.reader import Reader


@dataclass(frozen=True)
class Lag:
    unrouted: int
    by_partition: dict[int, int]
    is_exact: bool

    @property
    def total(self) -> int:
        return self.unrouted + sum(self.by_partition.values())


def read_lag(cluster: Cluster, most_bytes: float = inf) -> Lag:
    """Offsets of the internal topic count envelopes, so these are opened. Past `most_bytes`, the
    rest of a partition is taken to be like its start, or if none was read, like the others."""
    unrouted = count_unrouted(cluster, cluster.partitions(*cluster.topics.inputs))
    unread = _unread(cluster, cluster.partitions(cluster.topics.ordered))
    opened: Counter[int] = Counter()
    records: Counter[int] = Counter()
    is_exact = True
    if starts := {where: offsets.start for where, offsets in unread.items() if offsets}:
        with closing(Reader(cluster.settings, starts)) as reader:
            message: Any
            for message in reader.until_end():
                number, value = message.partition(), message.value()
                opened[number] += 1
                records[number] += sum(run.count for run in read_envelope(value).runs)
                if (most_bytes := most_bytes - len(value)) < 0:
                    is_exact = False
                    break

    def estimate(number: int, envelopes: int) -> int:
        if not opened[number]:
            return envelopes * records.total() // opened.total()
        return max(envelopes, opened[number]) * records[number] // opened[number]

    counts = {n: records[n] if is_exact else estimate(n, len(at)) for (_, n), at in unread.items()}
    return Lag(unrouted, counts, is_exact)


def count_unrouted(cluster: Cluster, inputs: list[Partition]) -> int:
    return sum(map(len, _unread(cluster, inputs).values()))


def _unread(cluster: Cluster, partitions: list[Partition]) -> dict[Partition, range]:
    firsts, commits = cluster.first_offsets(partitions), cluster.commits(partitions)
    ends = cluster.end_offsets(partitions)
    return {at: range(max(commits[at].offset, firsts[at]), ends[at]) for at in partitions}
