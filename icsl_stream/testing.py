"""A test driver for users' own tests: the worker's logic, with no broker and a manual clock."""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.state.transaction import MemoryStore
from icsl_stream.errors import IcslError
from icsl_stream.features.event_time import A_TIME, as_time_ms
from icsl_stream.kafka.outputs import output_messages
from icsl_stream.kafka.publisher import Message
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.headers import bounded
from icsl_stream.messages.inputs import Arrival, Source, Tick
from icsl_stream.messages.mapping import read_object
from icsl_stream.messages.outputs import DeadLetter
from icsl_stream.models.factory import local_models
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import checked_settings
from icsl_stream.settings.loading import overlaid, read_file
from icsl_stream.settings.values import Duration
from icsl_stream.worker.routing.merge import BULK_HOLD_MS, Merger

__all__ = ["Driver", "Message"]

Json = dict[str, Any]
Data = Json | str | bytes | None  # a dictionary is sent as JSON


class Driver:
    """Runs a deployment inside the calling process, like Kafka Streams' `TopologyTestDriver`.

    Each record is fully processed before the call that sends it returns. The outputs gather in
    `predictions`, `alerts` and `dead_letters`, and as raw messages in `published`.

    >>> driver = Driver(
    ...     events={"topic": "payments", "id": "txn"},
    ...     labels={"topic": "chargebacks", "id": "key", "label": "constant:fraud"},
    ...     label_wait="30d",
    ... )
    >>> driver.send_event({"txn": 1, "amount": 980})["status"]
    'warming_up'
    >>> driver.send_label({"code": "10.4"}, key="1")
    >>> driver.send_event({"txn": 2, "amount": 950})["label"]
    'fraud'
    >>> driver.advance("31d")
    >>> driver.counts()["expired_events"]
    1
    >>> driver.send_event({"amount": 12})
    >>> driver.dead_letters[0]["reason"]
    "the field 'txn' (events.id) is missing"
    """

    def __init__(
        self,
        config: str | Path | None = None,
        *,
        start: datetime | str = "2030-01-01",
        **settings: Any,
    ) -> None:
        """Keywords win over the TOML file `config`. ICSL_* variables are not read."""
        if not (start_ms := as_time_ms(str(start))):
            raise IcslError(f"start must be {A_TIME}")
        self.published: list[Message] = []
        self.predictions: list[Json] = []
        self.alerts: list[Json] = []
        self.dead_letters: list[Json] = []
        self._now_ms = start_ms
        self._store = MemoryStore()
        self._raw_settings = read_file(Path(config)) if config else {}
        self._end_offsets: Counter[tuple[str, int]] = Counter()
        self.restart(**settings)

    @cached_property
    def registry(self) -> Any:
        """A `SchemaRegistryClient` in RAM, which stands in for the one at `registry.url`."""
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient.new_client({"url": "mock://"})

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._now_ms / 1000, UTC)

    def restart(self, **settings: Any) -> None:
        """Start again from the stored state alone, with these settings changed."""
        values = overlaid(self._raw_settings, settings)
        checked = checked_settings(values)
        topics = Topics(checked, self.registry if checked.registry.url else None)
        self._engine = Engine(self._store, checked, local_models(checked))
        self._raw_settings = values
        self._topics = topics
        starts = {(topic, 0): self._end_offsets[topic, 0] for topic in topics.inputs}
        self._merger = Merger(starts, topics.all_labels, topics.codecs.translate)

    def send_event(
        self, value: Data, *, key: Data = None, headers: Mapping[str, Data] | None = None
    ) -> Json | None:
        """Send an event. Returns its prediction, or None if it was refused or is a duplicate."""
        before = len(self.predictions)
        self.send(self._topics.all_events[-1], value, key=key, headers=headers)
        return self.predictions[-1] if len(self.predictions) > before else None

    def send_label(
        self, value: Data, *, key: Data = None, headers: Mapping[str, Data] | None = None
    ) -> None:
        self.send(self._topics.all_labels[-1], value, key=key, headers=headers)

    def send(
        self,
        topic: str,
        value: Data,
        *,
        key: Data = None,
        headers: Mapping[str, Data] | None = None,
    ) -> None:
        """Send a record to any of the deployment's input topics."""
        if topic not in self._topics.inputs:
            raise IcslError(f"{topic} is not among the inputs: {', '.join(self._topics.inputs)}")
        partition = (topic, 0)
        now_ms = self._now_ms
        pairs = bounded([(name, _as_bytes(data)) for name, data in (headers or {}).items()])
        source = Source(
            *partition,
            self._end_offsets[partition],
            now_ms,
            _as_bytes(key),
            _as_bytes(value),
            pairs or None,
        )
        self._end_offsets[partition] += 1
        self._merger.add(partition, [source], self._end_offsets[partition], now_ms)
        released = self._merger.release(self._end_offsets, now_ms + BULK_HOLD_MS)
        refused: list[DeadLetter] = []
        records = self._topics.codecs.decode(released, self._topics.labels, refused)
        self._run([Arrival(now_ms, tick_ms=0), *records], refused)

    def advance(self, by: timedelta | str) -> None:
        """Let time pass, such as "90m" or "3d", while no records come."""
        try:
            self._now_ms += _DURATION.validate_python(by) // timedelta(milliseconds=1)
        except ValidationError:
            raise IcslError("expected a duration such as 30s, 15m, 12h or 120d") from None
        self._run([Tick(self._now_ms)], [])

    def counts(self, stream: str = DEFAULT_STREAM) -> Json:
        """The stream's counters, such as `events`, `labels_seen` and `accuracy`."""
        return self._engine.counts().get(stream, Counts()).summary()

    def _run(self, records: list[Any], refused: list[DeadLetter]) -> None:
        """Step the engine, and go on until it has no expired ids left to clear."""
        while True:
            step = self._engine.step(records)
            self._store.apply(step.changes)
            step.outputs.dead_letters += refused
            for message in output_messages(step.outputs, self._topics):
                self._publish(message)
            if not self._engine.has_work_due:
                return
            records = []
            refused = []

    def _publish(self, message: Message) -> None:
        self.published.append(message)
        if message.topic == self._topics.predictions:
            self.predictions.append(read_object(message.value, self._topics.codecs.unframe))
        elif message.topic == self._topics.alerts:
            self.alerts.append(json.loads(message.value or b""))
        elif message.topic == self._topics.dead_letters:
            record = {"key": message.key, "value": message.value}
            self.dead_letters.append((message.headers or {}) | record)


_DURATION: TypeAdapter[timedelta] = TypeAdapter(Duration)


def _as_bytes(data: Data) -> bytes | None:
    if data is None or isinstance(data, bytes):
        return data
    return (data if isinstance(data, str) else json.dumps(data)).encode()
