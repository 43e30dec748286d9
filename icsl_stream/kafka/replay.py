"""Sends a file's events and labels to Kafka, for `icsl replay` and `icsl demo`.

Each record is timestamped a millisecond after the one before, so the router's merge by time
restores their order.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import count, islice

import orjson

from icsl_stream.features.event_time import iso_text
from icsl_stream.features.reader import verbatim_names
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.topics import LIVE_MS, WRONG_CLOCK_MS
from icsl_stream.messages.inputs import Event, Label

# A chunk is small, since the demo can pause its input only between two chunks.
CHUNK_RECORDS = 1000
CHUNK_BYTES = 256 << 10
# A replay waits rather than run further ahead of the clock, where the router would take its
# timestamps for wrong. The ten minutes allow for hosts whose clocks differ.
MAX_AHEAD_MS = WRONG_CLOCK_MS - 600_000


def first_timestamp(rows: int, taken_ms: Iterable[int] = ()) -> int:
    """The timestamp for the first record of a replay of so many rows.

    It is early enough for the replay to end in the past, unless it would then come before one of
    `taken_ms`, the timestamps of records that were already sent.
    """
    now_ms = int(1000 * time.time())
    after = [taken + 1 for taken in taken_ms if taken < now_ms + WRONG_CLOCK_MS]
    return max([now_ms - 2 * rows - 2 * LIVE_MS, *after])


def replay(
    cluster: Cluster, records: Iterable[Event | Label], first_ms: int
) -> Iterator[tuple[list[Event | Label], int]]:
    """Send the records in chunks. Yield each chunk and its size in bytes once the broker has it."""
    publisher = Publisher(cluster.settings, REQUEST_TIMEOUT_S)
    stamped = zip(records, count(first_ms))
    while True:
        chunk = []
        messages = []
        size = 0
        for record, time_ms in islice(stamped, CHUNK_RECORDS):
            chunk.append(record)
            messages.append(_message(cluster, record, time_ms))
            if (size := size + len(messages[-1].value or b"")) >= CHUNK_BYTES:
                break
        if not chunk:
            return
        time.sleep(max(0, (messages[-1].time_ms - MAX_AHEAD_MS) / 1000 - time.time()))
        publisher.send(messages)
        yield chunk, size


def _message(cluster: Cluster, record: Event | Label, time_ms: int) -> Message:
    body: dict[str, object] = {"stream": record.stream, "id": record.id}
    if isinstance(record, Event):
        topic = cluster.topics.features
        body["features"] = record.features
        body["event_time"] = iso_text(record.time_ms) if record.time_ms else None
        if names := verbatim_names(record.features):
            body["verbatim"] = names
    else:
        topic = cluster.topics.labels
        body["label"] = record.label
        if record.time_ms:
            body["label_time"] = iso_text(record.time_ms)
    return Message(topic, record.stream.encode(), orjson.dumps(body), time_ms=time_ms)
