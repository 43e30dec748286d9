"""The client behind `icsl memory`, which sends commands to the workers through Kafka."""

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

MAX_UNANSWERED = 4  # commands that `ask_each` has on their way at once


class RefusedError(IcslError):
    """A worker has answered a command with an error."""


class MemoryClient:
    """Sends one stream's memory commands, and waits for their answers on the replies topic.

    The commands are timestamped to come after all that is in the input topics when the client is
    made.
    """

    def __init__(self, cluster: Cluster, stream: str, timeout_s: float) -> None:
        topics = cluster.topics
        self._stream_settings = cluster.settings.of_stream(stream)
        self._topic = topics.commands
        self._stream = stream
        self._timeout_s = timeout_s
        replies = cluster.end_offsets(cluster.partitions(topics.replies))
        taken_ms = cluster.latest_timestamps(cluster.partitions(*topics.inputs))
        if not cluster.members():
            raise IcslError("no worker is running: start `icsl worker`")
        self._earliest_ms = first_timestamp(0, taken_ms)
        self._publisher = Publisher(cluster.settings, REQUEST_TIMEOUT_S)
        self._reader = TopicReader(cluster.settings, replies)
        self._request_prefix = token_hex(8)
        self._requests = (f"{self._request_prefix}-{number}" for number in count())
        self._answers: dict[str, Answer] = {}

    def close(self) -> None:
        self._reader.close()

    def ask(self, action: Action, **fields: Any) -> Answer:
        return self._await(self._send(action, fields))

    def ask_each(self, action: Action, field: str, values: Iterable[Any]) -> Iterator[Answer]:
        """Send a command for each of the `values` of one field, and yield the answers in order."""
        sent: deque[str] = deque()
        for value in values:
            sent.append(self._send(action, {field: value}))
            if len(sent) >= MAX_UNANSWERED:
                yield self._await(sent.popleft())
        yield from map(self._await, sent)

    def classes(self) -> Classes:
        """The stream's classes and their limit, to check rows against before any is sent."""
        try:
            found = self.ask("show")
        except RefusedError:  # the stream is yet to start
            return Classes([], self._stream_settings.max_classes)
        return Classes(list(found["classes"]), found["max_classes"])

    def export(self) -> Iterator[PastRow]:
        """The remembered rows, oldest first, without those learned after the export began."""
        start = 0
        end = inf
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
                if (key := (reply.key() or b"").decode(errors="replace")).startswith(
                    self._request_prefix
                ):
                    self._answers[key] = orjson.loads(reply.value() or b"")
        if "error" in (answer := self._answers.pop(request)):
            raise RefusedError(answer["error"])
        return answer
