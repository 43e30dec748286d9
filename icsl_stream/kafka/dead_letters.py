"""Reads dead letters, and sends them again through a topic that is also the record of that."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.reader import read_up_to, time_of
from icsl_stream.messages.headers import Headers, headers_of, last_header
from icsl_stream.messages.outputs import ORIGIN, OURS, original_headers

MARK = "icsl-letter"  # on one that is sent again: which it was
MARK_CHARS = 20
REPEATS_WITHIN = 200_000
CHUNK_BYTES = 16 << 20
MAX_SUMMARY_CHARS = 300  # of each header in a summary, since a stray record's can be of any length


class _Refusal(NamedTuple):
    """The headers that a worker puts on a dead letter. One that is missing is empty."""

    source_topic: bytes
    source_partition: bytes
    source_offset: bytes
    reason: bytes

    @classmethod
    def of(cls, headers: Headers | None) -> "_Refusal":
        return cls(**{name: last_header(headers, name) or b"" for name in OURS})


@dataclass(frozen=True, slots=True)
class DeadLetterSummary:
    """A dead letter without its key and value, as the page shows it."""

    time_ms: int
    source: str
    reason: str

    @classmethod
    def of(cls, message: Any) -> "DeadLetterSummary":
        topic, partition, offset, reason = (
            (value or b"?").decode(errors="replace")[:MAX_SUMMARY_CHARS]
            for value in _Refusal.of(headers_of(message))
        )
        return cls(time_of(message), f"{topic}, partition {partition}, offset {offset}", reason)


@dataclass(frozen=True)
class PublishedDeadLetter:
    offset: int
    time_ms: int  # when it was refused
    topic: str  # where the record first came from
    reason: str
    was_resent: bool
    can_be_resent: bool
    again: Message


def read_letters(cluster: Cluster) -> Iterator[PublishedDeadLetter]:
    """Those that are there now, oldest first, without the repeats that a fault leaves."""
    topics, settings = cluster.topics, cluster.settings
    letters, resent = (
        cluster.end_offsets(cluster.partitions(name))
        for name in (topics.dead_letters, topics.resent)
    )
    marks = (last_header(headers_of(message), MARK) for message in read_up_to(settings, resent))
    sent = np.sort(np.fromiter(marks, f"S{MARK_CHARS}"))  # a set would take six times the RAM
    recent: OrderedDict[bytes, None] = OrderedDict()
    message: Any
    for message in read_up_to(settings, letters):
        headers = headers_of(message) or []
        refusal = _Refusal.of(headers)
        parts = *refusal, message.value() or b""  # the value too: a recreated topic reuses offsets
        mark = blake2b(b"\0".join(parts), digest_size=MARK_CHARS // 2).hexdigest().encode()
        if mark in recent:
            continue
        recent[mark] = None
        if len(recent) > REPEATS_WITHIN:
            recent.popitem(last=False)
        origin = refusal.source_topic
        if origin == topics.resent.encode():
            origin = last_header(headers, ORIGIN) or b""
        topic, reason = (text.decode(errors="replace") for text in (origin, refusal.reason))
        own = original_headers(headers) | {ORIGIN: origin, MARK: mark}
        # One partition keeps their order. An old timestamp would count for nothing, since the
        # engine's clock has passed it, and would let retention take them.
        again = Message(topics.resent, message.key(), message.value(), own, partition=0)
        can_be_resent = topic not in ("", topics.commands)
        was_resent = mark in sent[sent.searchsorted(mark) :][:1].tolist()
        time_ms = time_of(message)
        yield PublishedDeadLetter(
            message.offset(), time_ms, topic, reason, was_resent, can_be_resent, again
        )


def resend(cluster: Cluster, letters: Iterable[PublishedDeadLetter]) -> None:
    publisher = Publisher(cluster.settings, REQUEST_TIMEOUT_S)
    chunk, size = [], 0
    for letter in letters:
        chunk.append(letter.again)
        if (size := size + 1000 + len(letter.again.value or b"")) > CHUNK_BYTES:
            publisher.send(chunk)
            chunk, size = [], 0
    publisher.send(chunk)
