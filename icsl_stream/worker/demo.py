"""Runs a whole deployment in this process on librdkafka's mock cluster, and scores its output."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from confluent_kafka import Message, Producer

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.result import Result
from icsl_stream.evaluation.samples import Sample, schedule
from icsl_stream.features.classes import class_key
from icsl_stream.kafka.cluster import CLIENT_LOG, CONNECT_TIMEOUT_S, Cluster, Partition
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.kafka.replay import first_timestamp, replay
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.inputs import Event
from icsl_stream.messages.outputs import Alert
from icsl_stream.scores.counts import WARM_UP, Accuracy
from icsl_stream.servers import running_in_thread
from icsl_stream.settings import Settings
from icsl_stream.worker.worker import Worker


class _MockCluster(Cluster):
    """Does without the requests that the mock lacks."""

    def topic_ids(self, *topics: str) -> dict[str, str]:
        return {topic: topic for topic in topics}

    def present_partitions(self, *topics: str) -> list[Partition]:
        return self.partitions(*topics)

    def trim(self, partition: Partition, offset: int) -> None:
        """It keeps only a partition's last 5 MB anyway."""


@contextmanager
def embedded_deployment(settings: Settings) -> Iterator[tuple[Cluster, Callable[[], bool]]]:
    """Gives the cluster, and a function that tells if the worker is ready or raises its error."""
    settings = settings.without_security().without_users_topics()
    mock = Producer({"test.mock.num.brokers": 1, "logger": CLIENT_LOG})
    for topic in Topics(settings).declared:
        metadata = mock.list_topics(topic, CONNECT_TIMEOUT_S)  # asking creates the topic
    brokers = ",".join(f"{broker.host}:{broker.port}" for broker in metadata.brokers.values())

    async def serve(stop: asyncio.Event, on_started: Callable[[Worker], None]) -> None:
        worker = Worker(cluster)
        on_started(worker)
        await worker.run(stop)

    def is_ready() -> bool:
        if running.done():
            raise running.exception() or IcslError("the worker stopped")
        return worker.is_ready

    with TemporaryDirectory(prefix="icsl-demo-") as data_dir:
        cluster = _MockCluster(
            settings.model_copy(update={"brokers": brokers, "data_dir": Path(data_dir)})
        )
        with running_in_thread(serve) as (worker, running):
            yield cluster, is_ready


# The mock cluster keeps 5 MB of a partition and drops the oldest, so the feed must not run ahead.
AHEAD_BYTES = 2 << 20
AHEAD_RECORDS = 12_000
RECORD_COUNTS = (
    "events",
    "labels_seen",
    "early_labels",
    "held_labels",
    "expired_labels",
    "late_labels",
)


class _Tally:
    def __init__(self, topics: Topics) -> None:
        self.result = Result()
        self.records_done = 0
        self._topics = topics
        self._accuracy = Accuracy()
        self._truth: dict[int, str | None] = {}

    def remembering(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        for row, sample in enumerate(samples):
            self._truth[row] = sample.label
            yield Sample(sample.features, sample.label)

    def add(self, message: Message) -> None:
        if message.topic() == self._topics.dead_letters:
            reason: Any = dict(message.headers() or ())["reason"]
            raise IcslError(reason.decode())
        body = orjson.loads(message.value() or b"")
        if message.topic() == self._topics.predictions:
            self._score(body)
        elif message.topic() == self._topics.alerts:
            self.result.alerts.append(Alert(**body))
        else:
            self.records_done = sum(body[name] for name in RECORD_COUNTS)

    def _score(self, prediction: dict[str, Any]) -> None:
        row, predicted = int(prediction["id"]), prediction["label"]
        truth = self._truth.pop(row)
        if prediction["status"] == "warming_up" or prediction["labels_seen"] < WARM_UP:
            self.result.warming_up += 1
        elif truth is not None:
            self._accuracy.add(class_key(predicted) == class_key(truth))
        self.result.scored = self._accuracy.scored
        self.result.predictions += 1
        self.result.fallbacks += prediction["status"] == "fallback"
        self.result.accuracy = self._accuracy.value


def run_demo(
    samples: Iterable[Sample],
    rows: int,
    settings: Settings,
    stream: str,
    delay: int,
    on_progress: Callable[[Result], None],
) -> Result:
    with embedded_deployment(settings) as (cluster, is_ready):
        topics = cluster.topics
        outputs = cluster.partitions(
            topics.predictions, topics.alerts, topics.scores, topics.dead_letters
        )
        while not is_ready():
            time.sleep(0.05)
        tally, started = _Tally(topics), time.process_time()
        result = tally.result
        chunks = replay(
            cluster, schedule(tally.remembering(samples), stream, delay), first_timestamp(rows)
        )
        with closing(TopicReader(cluster.settings, dict.fromkeys(outputs, 0))) as reader:

            def watch() -> None:
                is_ready()
                for message in reader.poll(0.05):
                    tally.add(message)
                result.events_per_cpu_second = result.predictions / (time.process_time() - started)
                on_progress(result)

            sent = 0
            ahead: deque[tuple[int, int]] = deque()  # records sent so far, and the chunk's bytes
            for chunk, size in chunks:
                result.events += sum(isinstance(record, Event) for record in chunk)
                sent += len(chunk)
                ahead.append((sent, size))
                while (
                    sent - tally.records_done > AHEAD_RECORDS
                    or sum(size for _, size in ahead) > AHEAD_BYTES
                ):
                    watch()
                    while ahead and ahead[0][0] <= tally.records_done:
                        ahead.popleft()
            while tally.records_done < sent or result.predictions < result.events:
                watch()
        return result
