"""Sends one stream's memory commands to the workers, and waits for their answers."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from math import inf
from secrets import token_hex
from time import monotonic, time
from typing import Any

import orjson
from msgspec import convert
from msgspec.json import encode

from icsl_stream.errors import IcslError
from icsl_stream.features.classes import Classes
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.kafka.replay import first_timestamp
from icsl_stream.messages.commands import Action, Answer, Command, PastRow

AHEAD = 4  # commands that may be unanswered at once


class RefusedError(IcslError):
    """A worker's answer."""


class MemoryClient:
    """Its commands come after all that is in the input topics when it is made."""

    def __init__(self, cluster: Cluster, stream: str, timeout_s: float) -> None:
        topics, self._own = cluster.topics, cluster.settings.of_stream(stream)
        self._topic, self._stream, self._timeout_s = topics.commands, stream, timeout_s
        replies = cluster.end_offsets(cluster.partitions(topics.replies))
        taken_ms = cluster.latest_timestamps(cluster.partitions(*topics.inputs))
        if not cluster.members():
            raise IcslError("no worker is running: start `icsl worker`")
        self._earliest_ms = first_timestamp(0, taken_ms)
        self._publisher = Publisher(cluster.settings, REQUEST_TIMEOUT_S)
        self._reader = TopicReader(cluster.settings, replies)
        self._run = token_hex(8)
        self._requests = (f"{self._run}-{number}" for number in count())
        self._answers: dict[str, Answer] = {}

    def close(self) -> None:
        self._reader.close()

    def ask(self, action: Action, **fields: Any) -> Answer:
        return self._await(self._send(action, fields))

    def ask_each(self, action: Action, field: str, values: Iterable[Any]) -> Iterator[Answer]:
        sent: deque[str] = deque()
        for value in values:
            sent.append(self._send(action, {field: value}))
            if len(sent) >= AHEAD:
                yield self._await(sent.popleft())
        yield from map(self._await, sent)

    def classes(self) -> Classes:
        """The stream's, with its limit, to check rows against before any is sent."""
        try:
            found = self.ask("show")
        except RefusedError:  # the stream is yet to start
            return Classes([], self._own.max_classes)
        return Classes(list(found["classes"]), found["max_classes"])

    def export(self) -> Iterator[PastRow]:
        """Oldest first. Rows that are learned after the first page are left out."""
        start, end = 0, inf
        while start < end and (page := self.ask("export", start=start))["rows"]:
            end = min(end, page["end"])
            for index, row in convert(page["rows"], list[tuple[int, PastRow]]):
                if index < end:
                    yield row
                start = index + 1

    def _send(self, action: Action, fields: dict[str, Any]) -> str:
        command = Command(self._stream, next(self._requests), action, **fields)
        time_ms = max(self._earliest_ms, int(1000 * time()))
        key = self._stream.encode()
        self._publisher.send([Message(self._topic, key, encode(command), time_ms=time_ms)])
        return command.request

    def _await(self, request: str) -> Answer:
        deadline = monotonic() + self._timeout_s
        while request not in self._answers:
            if monotonic() > deadline:
                raise IcslError(
                    f"no answer within {self._timeout_s:g} s. The command waits in Kafka, and is "
                    "carried out once the workers reach it: see `icsl status`"
                )
            for reply in self._reader.poll(0.02):
                if (key := (reply.key() or b"").decode(errors="replace")).startswith(self._run):
                    self._answers[key] = orjson.loads(reply.value() or b"")
        if "error" in (answer := self._answers.pop(request)):
            raise RefusedError(answer["error"])
        return answer
