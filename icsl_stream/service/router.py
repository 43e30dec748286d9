"""The duty of moving events and labels to the internal topic: merged by time, split by stream."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import zip_longest
from zlib import crc32

from icsl_stream.errors import SetbackError
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source, stream_of
from icsl_stream.service.cluster import Cluster, Commit, Partition
from icsl_stream.service.duty import Commits, Duty, Shift
from icsl_stream.service.envelope import Envelope, fill_envelopes, tick
from icsl_stream.service.fetcher import Fetcher
from icsl_stream.service.losses import skip_losses
from icsl_stream.service.merge import Merger
from icsl_stream.service.publisher import Message, Publisher

STALE_ENDS_MS = 100
DISTRUST_MS = 10_000
LONGEST_TICK_S = 30
TOPIC_CHECK_S = 5
LONGEST_SLEEP_MS = 10


@lru_cache(1 << 16)
def partition_of(stream: str, partitions: int) -> int:
    return crc32(stream.encode()) % partitions


class Router(Duty):
    """One worker of a group runs this, on all input partitions.

    The group hands it our own. It adds the user's itself, since Faust's client would have a broker
    create a missing topic, and so that workers with different topics can share a group.
    After a fault it sends some records again; `Inbox` knows them by their offsets.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, cluster.topics.own_inputs)
        self._topics, settings = cluster.topics, cluster.settings
        self._partitions = len(cluster.partitions(self._topics.ordered))
        shortest_wait = min(
            own.default_after or own.label_wait for own in settings.of_all_streams()
        )
        self._tick_s = min(LONGEST_TICK_S, max(0.25, shortest_wait.total_seconds() / 4))
        self._merger = Merger({}, ())
        self._users_partitions: list[Partition] = []
        self._topic_ids: dict[str, str] = {}
        self._ends: Mapping[Partition, int] = {}
        self._asked_ms = self._distrust_until_ms = self._tick_at = self._check_at = 0.0
        self._is_stuck = True  # nothing can be passed on before more has been read

    def _prepare(self, shift: Shift, publisher: Publisher) -> dict[Partition, int]:
        """A commit's note is its topic's id, so that a recreated topic is read from its start."""
        self._topic_ids = ids = self._cluster.topic_ids()
        self._users_partitions = users = self._cluster.users_partitions()
        shift.partitions = [at for at in shift.partitions if at[0] in self.topics] + users
        commits = self._cluster.commits(shift.partitions)
        wanted = {at: c.offset if c.note in ("", ids[at[0]]) else 0 for at, c in commits.items()}
        # What a user's topic had deleted before we first came to it is no loss.
        wanted |= self._cluster.first_offsets(at for at in users if commits[at] == Commit(0, ""))
        self._ends = starts = skip_losses(self._cluster, publisher, wanted)
        self._merger = Merger(starts, self._topics.all_labels, self._topics.codecs.translate)
        self._tick_at = time.monotonic() + self._tick_s
        return starts

    def _work(self, fetcher: Fetcher, publisher: Publisher) -> None:
        merger = self._merger
        for fetched in fetcher.fetch(merger.loads(), waits=self._is_stuck):
            merger.add(fetched.partition, fetched.sources, fetched.position, _now_ms())
        due_ms, tick_is_due = merger.next_due_ms(), time.monotonic() > self._tick_at
        self._is_stuck = due_ms is None
        if due_ms is not None and (left_ms := due_ms - _now_ms()) > 0:
            time.sleep(min(left_ms, LONGEST_SLEEP_MS) / 1000)
        elif due_ms is not None or tick_is_due:
            self._find_ends(fetcher)
            if released := merger.release(self._ends, self._asked_ms):
                self._forward(released, publisher)
            self._is_stuck = not released and not merger.has_read(self._ends)
            if tick_is_due:
                self._tick(released, publisher)

    def _checkpoint(self, publisher: Publisher) -> Commits:
        if time.monotonic() > self._check_at:
            self._check_at = time.monotonic() + TOPIC_CHECK_S
            # librdkafka would read it from the old offsets, without a word.
            if self._cluster.topic_ids() != self._topic_ids:
                raise SetbackError("a topic has been recreated")
            if self._cluster.users_partitions() != self._users_partitions:
                raise SetbackError("a topic has new partitions")
        routed = self._merger.unreleased_offsets()
        return {at: Commit(offset, self._topic_ids[at[0]]) for at, offset in routed.items()}

    def _find_ends(self, fetcher: Fetcher) -> None:
        """Live records cannot wait for a question to the brokers, and go by the last fetch."""
        now_ms = _now_ms()
        if not self._merger.has_read(self._ends):
            if now_ms - self._asked_ms < STALE_ENDS_MS:
                return
            self._distrust_until_ms = now_ms + DISTRUST_MS  # fetches count open transactions in
        is_hurried = self._merger.is_live() and now_ms > self._distrust_until_ms
        seen = fetcher.last_seen_ends() if is_hurried else None
        self._ends, self._asked_ms = seen or self._cluster.end_offsets(self._ends), now_ms

    def _tick(self, released: list[Source], publisher: Publisher) -> None:
        """Move the clock of every partition, but never past a record that is still to come."""
        self._tick_at = time.monotonic() + self._tick_s
        if self._merger.next_due_ms() is None and self._merger.has_read(self._ends):
            now_ms = int(self._asked_ms)
        elif released:
            now_ms = released[-1].time_ms
        else:
            return
        self._send(enumerate([tick(now_ms)] * self._partitions), publisher)

    def _forward(self, sources: list[Source], publisher: Publisher) -> None:
        by_partition: dict[int, list[tuple[str, Source]]] = defaultdict(list)
        for source in sources:
            stream = source.translation.stream if source.translation else stream_of(source.value)
            by_partition[partition_of(stream, self._partitions)].append((stream, source))
        # One envelope per partition at a time: if one landed after another had failed, the
        # failed one's records would later be taken for repeats.
        ids, labels = self._topic_ids, self._topics.labels
        for envelopes in zip_longest(
            *(fill_envelopes(r, ids, labels) for r in by_partition.values())
        ):
            self._send(zip(by_partition, envelopes, strict=True), publisher)

    def _send(self, envelopes: Iterable[tuple[int, Envelope | None]], publisher: Publisher) -> None:
        publisher.send(
            Message(self._topics.ordered, None, pack(envelope), partition=partition)
            for partition, envelope in envelopes
            if envelope
        )


def _now_ms() -> float:
    return 1000 * time.time()
