"""Reads dead letters, the input records that workers have refused, and sends them again.

They are sent again through the topic `PREFIX.resent`, which workers read as an input. That topic is
also the record of which ones have been resent.
"""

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
from icsl_stream.messages.outputs import DEAD_LETTER_HEADERS, ORIGIN, original_headers

LETTER_ID_HEADER = "icsl-letter"  # on a resent record: a digest of its dead letter
LETTER_ID_CHARS = 20
REPEAT_WINDOW = 200_000  # among how many of the latest letters a repeat is recognized
CHUNK_BYTES = 16 << 20  # how much is held in RAM before it is sent
MESSAGE_OVERHEAD_BYTES = 1000  # a rough allowance for a message's key and headers
MAX_SUMMARY_CHARS = 300  # of each header in a summary, since a stray record's can be of any length


class _Refusal(NamedTuple):
    """The headers that a worker puts on a dead letter. One that is missing is empty."""

    source_topic: bytes
    source_partition: bytes
    source_offset: bytes
    reason: bytes

    @classmethod
    def of(cls, headers: Headers | None) -> "_Refusal":
        return cls(**{name: last_header(headers, name) or b"" for name in DEAD_LETTER_HEADERS})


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
    """A record of the dead-letter topic, with the message that would send it again."""

    offset: int
    time_ms: int  # when it was refused
    topic: str  # where the record first came from
    reason: str
    was_resent: bool
    can_be_resent: bool
    to_resend: Message


def read_letters(cluster: Cluster) -> Iterator[PublishedDeadLetter]:
    """The dead letters that exist now, oldest first, without the repeats that a crash leaves."""
    topics = cluster.topics
    settings = cluster.settings
    letter_ends, resent_ends = (
        cluster.end_offsets(cluster.partitions(name))
        for name in (topics.dead_letters, topics.resent)
    )
    resent_ids = (
        last_header(headers_of(message), LETTER_ID_HEADER)
        for message in read_up_to(settings, resent_ends)
    )
    # A sorted array, since a set would take six times the RAM.
    sent = np.sort(np.fromiter(resent_ids, f"S{LETTER_ID_CHARS}"))
    recent: OrderedDict[bytes, None] = OrderedDict()
    message: Any
    for message in read_up_to(settings, letter_ends):
        headers = headers_of(message) or []
        refusal = _Refusal.of(headers)
        parts = *refusal, message.value() or b""  # the value too: a recreated topic reuses offsets
        digest = blake2b(b"\0".join(parts), digest_size=LETTER_ID_CHARS // 2)
        letter_id = digest.hexdigest().encode()
        if letter_id in recent:
            continue
        recent[letter_id] = None
        if len(recent) > REPEAT_WINDOW:
            recent.popitem(last=False)
        origin = refusal.source_topic
        if origin == topics.resent.encode():
            origin = last_header(headers, ORIGIN) or b""
        topic, reason = (text.decode(errors="replace") for text in (origin, refusal.reason))
        own = original_headers(headers) | {ORIGIN: origin, LETTER_ID_HEADER: letter_id}
        # All go to one partition, which keeps their order. They get a new timestamp: the engine's
        # clock has passed the old one anyway, and retention could delete a record that has it.
        to_resend = Message(topics.resent, message.key(), message.value(), own, partition=0)
        can_be_resent = topic not in ("", topics.commands)
        was_resent = letter_id in sent[sent.searchsorted(letter_id) :][:1].tolist()
        time_ms = time_of(message)
        yield PublishedDeadLetter(
            message.offset(), time_ms, topic, reason, was_resent, can_be_resent, to_resend
        )


def resend(cluster: Cluster, letters: Iterable[PublishedDeadLetter]) -> None:
    """Send the letters' records to the workers again."""
    publisher = Publisher(cluster.settings, REQUEST_TIMEOUT_S)
    chunk = []
    size = 0
    for letter in letters:
        chunk.append(letter.to_resend)
        size += MESSAGE_OVERHEAD_BYTES + len(letter.to_resend.value or b"")
        if size > CHUNK_BYTES:
            publisher.send(chunk)
            chunk = []
            size = 0
    publisher.send(chunk)
