"""The consumer loop that moves input records to the ordered topic.

It merges all input partitions by time, and writes each record to the partition of its stream. That
fixes the order in which the engine sees a stream's records, also in every later recovery.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import zip_longest
from zlib import crc32

from msgspec.structs import replace

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Cluster, Commit, Partition
from icsl_stream.kafka.internal.envelope import Envelope, fill_envelopes, position_marker, tick
from icsl_stream.kafka.internal.progress import TopicLayout
from icsl_stream.kafka.internal.resuming import find_starts
from icsl_stream.kafka.internal.summaries import read_layout, read_summaries
from icsl_stream.kafka.losses import report_losses
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source, stream_of
from icsl_stream.worker.consumer_loop import Assignment, Commits, ConsumerLoop
from icsl_stream.worker.fetcher import POLL_S, Fetcher
from icsl_stream.worker.routing.merge import LIVE_HOLD_MS, Merger

# End offsets that the router has not reached within this time are looked up again.
STALE_ENDS_MS = 100
# It then asks the brokers for this long, since the ends that a fetch reports count the records of
# open transactions, which cannot be read yet.
ASK_BROKERS_MS = 10_000
# A tick comes four times within the shortest wait for a label, but within these bounds.
MIN_TICK_S = 0.25
MAX_TICK_S = 30
# Each write of live records costs the brokers and the workers a round of requests, however few
# records it has. So writes are at least this far apart. A record after a pause does not wait.
LIVE_INTERVAL_MS = 5
MAX_SLEEP_MS = LIVE_HOLD_MS  # while records are held, so that fetching goes on
# Records are passed on only if their topics' ids were checked this recently. librdkafka would read
# a recreated topic from the old topic's offsets.
TRUSTED_IDS_S = 0.5
# A position marker goes to every partition, so they are rationed to this many messages a second.
# One is written regardless after so many seconds or records, to bound what a restart reads again.
MARKERS_PER_SECOND = 8
MAX_UNMARKED_S = 5
MAX_UNMARKED_RECORDS = 10_000


@lru_cache(1 << 16)
def partition_of(stream: str, partitions: int) -> int:
    """The partition of the ordered topic that a stream's records go to."""
    return crc32(stream.encode()) % partitions


class Router(ConsumerLoop):
    """Reads all input partitions and writes the ordered topic. One worker of the group runs it.

    The group assigns it our own input topics. It adds the user's topics itself, so that workers
    whose settings name different topics can share a group. After a fault it sends some records
    again, and `Inbox` recognizes them by their offsets.

    Before it commits its position, it writes a position marker to every partition. So the stored
    state knows where the router was, even if the group's offsets or the ordered topic are lost.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, cluster.topics.own_inputs, name="router")
        self._topics = cluster.topics
        settings = cluster.settings
        shortest_wait = min(
            own.default_after or own.label_wait for own in settings.of_all_streams()
        )
        self._tick_s = min(MAX_TICK_S, max(MIN_TICK_S, shortest_wait.total_seconds() / 4))
        self._merger = Merger({}, ())
        self._users_partitions: list[Partition] = []
        self._ids: dict[str, str] = {}
        self._layout = TopicLayout("", 0)
        self._ordered_ends: dict[int, int] = {}
        self._marked: dict[Partition, int] = {}  # the offsets that the last markers gave
        self._ends: Mapping[Partition, int] = {}  # the inputs' end offsets, as of `_asked_ms`
        self._asked_ms = 0.0
        self._ask_brokers_until_ms = 0.0
        self._forwarded_ms = 0.0
        self._tick_at = 0.0  # when the next tick is due, on the monotonic clock
        self._mark_at = 0.0  # the next position marker
        self._check_ids_at = 0.0  # the next check of the topics' ids
        self._needs_input = True  # nothing can be passed on before more has been read

    def prepare(self, assignment: Assignment, publisher: Publisher) -> dict[Partition, int]:
        cluster = self._cluster
        topics = self._topics
        self._ids = self._topic_ids.of(topics.ordered, *topics.inputs)
        users = cluster.present_partitions(*topics.users_inputs)
        self._users_partitions = users
        assignment.partitions = [at for at in assignment.partitions if at[0] in self.topics] + users
        self._layout = read_layout(cluster, self._ids[topics.ordered])
        summaries = read_summaries(cluster, range(self._layout.partitions))
        ends = cluster.end_offsets((topics.ordered, n) for n in range(self._layout.partitions))
        self._ordered_ends = {number: end for (_, number), end in ends.items()}
        plan = find_starts(
            cluster, assignment.partitions, self._ids, summaries, ends, self.heartbeat.beat
        )
        report_losses(plan.losses, topics, publisher)
        starts = plan.starts
        self._ends = starts
        self._marked = starts
        if plan.must_commit:
            assignment.commit_now(self._commits())
        has_state = any(summary.progress.start.routed for summary in summaries.values())
        marker = position_marker({at: range(own, own) for at, own in starts.items()}, self._ids)
        self._send_to_all(replace(marker, is_start=True, needs_state=has_state), publisher)
        self._merger = Merger(starts, topics.all_labels, topics.codecs.translate)
        self._tick_at = time.monotonic() + self._tick_s
        return starts

    def work_once(self, fetcher: Fetcher, publisher: Publisher) -> None:
        merger = self._merger
        for fetched in fetcher.fetch(merger.fill_levels(), POLL_S * self._needs_input):
            merger.add(fetched.partition, fetched.sources, fetched.position, _now_ms())
        due_ms = merger.next_due_ms()
        tick_is_due = time.monotonic() > self._tick_at
        self._needs_input = due_ms is None
        if due_ms is not None and merger.is_live():
            due_ms = max(due_ms, min(self._forwarded_ms, _now_ms()) + LIVE_INTERVAL_MS)
        if due_ms is not None and (left_ms := due_ms - _now_ms()) > 0:
            time.sleep(min(left_ms, MAX_SLEEP_MS) / 1000)
        elif due_ms is not None or tick_is_due:
            self._find_ends(fetcher)
            if released := merger.release(self._ends, self._asked_ms):
                self._forwarded_ms = _now_ms()
                self._forward(released, publisher)
            self._needs_input = not released and not merger.has_read(self._ends)
            if tick_is_due:
                self._tick(released, publisher)

    def check_topics(self) -> None:
        self._check_ids()
        if self._cluster.present_partitions(*self._topics.users_inputs) != self._users_partitions:
            raise RetriableError("a topic has new partitions")

    def _check_ids(self) -> None:
        self._topic_ids.require_unchanged(self._ids)
        self._check_ids_at = time.monotonic() + TRUSTED_IDS_S

    def checkpoint(self, publisher: Publisher, *, is_last: bool) -> Commits:
        """Write a position marker if one is due, and return the offsets of the last marker."""
        routed = self._merger.unreleased_offsets()
        unmarked = {at: range(self._marked[at], offset) for at, offset in routed.items()}
        count = sum(map(len, unmarked.values()))
        now = time.monotonic()
        if count and (is_last or now > self._mark_at or count > MAX_UNMARKED_RECORDS):
            moved = {at: offsets for at, offsets in unmarked.items() if offsets}
            self._send_to_all(position_marker(moved, self._ids), publisher)
            self._marked = routed
            pause_s = min(MAX_UNMARKED_S, self._layout.partitions / MARKERS_PER_SECOND)
            self._mark_at = now + pause_s
        return self._commits()

    def _commits(self) -> Commits:
        """Each commit's metadata is its topic's id, so a recreated topic is read from its start."""
        return {at: Commit(offset, self._ids[at[0]]) for at, offset in self._marked.items()}

    def _find_ends(self, fetcher: Fetcher) -> None:
        """Update the inputs' end offsets, by which the merger knows that nothing earlier is unread.

        Live records cannot wait for a request to the brokers, so they use what the last fetch said.
        """
        now_ms = _now_ms()
        if not self._merger.has_read(self._ends):
            if now_ms - self._asked_ms < STALE_ENDS_MS:
                return
            self._ask_brokers_until_ms = now_ms + ASK_BROKERS_MS
        uses_last_fetch = self._merger.is_live() and now_ms > self._ask_brokers_until_ms
        seen = fetcher.last_seen_ends() if uses_last_fetch else None
        self._ends = seen or self._cluster.end_offsets(self._ends)
        self._asked_ms = now_ms

    def _tick(self, released: list[Source], publisher: Publisher) -> None:
        """Move the clock of every partition, but never past a record that is still to come."""
        self._tick_at = time.monotonic() + self._tick_s
        if self._merger.next_due_ms() is None and self._merger.has_read(self._ends):
            now_ms = int(self._asked_ms)
        elif released:
            now_ms = released[-1].time_ms
        else:
            return
        self._send_to_all(tick(now_ms), publisher)

    def _forward(self, sources: list[Source], publisher: Publisher) -> None:
        """Write the records to their streams' partitions of the ordered topic."""
        if time.monotonic() > self._check_ids_at:
            self._check_ids()
        by_partition: dict[int, list[tuple[str, Source]]] = defaultdict(list)
        for source in sources:
            stream = source.translation.stream if source.translation else stream_of(source.value)
            by_partition[partition_of(stream, self._layout.partitions)].append((stream, source))
        # One envelope per partition at a time: if one landed after another had failed, the
        # failed one's records would later be taken for repeats.
        ids = self._ids
        labels = self._topics.labels
        for envelopes in zip_longest(
            *(fill_envelopes(r, ids, labels) for r in by_partition.values())
        ):
            self._send(zip(by_partition, envelopes, strict=True), publisher)

    def _send_to_all(self, envelope: Envelope, publisher: Publisher) -> None:
        self._send(enumerate([envelope] * self._layout.partitions), publisher)

    def _send(self, envelopes: Iterable[tuple[int, Envelope | None]], publisher: Publisher) -> None:
        """Write at most one envelope to each partition, and check the offsets that they get."""
        ordered = self._topics.ordered
        layout = str(self._layout)
        ends = self._ordered_ends
        offsets = publisher.append(
            Message(
                ordered,
                None,
                pack(replace(envelope, layout=layout, min_offset=ends[number])),
                partition=number,
            )
            for number, envelope in envelopes
            if envelope
        )
        for number, (offset,) in offsets.items():
            if 0 <= offset < ends[number]:  # after a retry, the broker may not tell the offset
                raise RetriableError(f"{ordered} has been recreated")
            ends[number] = max(ends[number], offset) + 1


def _now_ms() -> float:
    return 1000 * time.time()
