"""Runs `icsl demo`: sends samples to an embedded deployment, and scores what it publishes."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import orjson
from confluent_kafka import Message

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.result import Result
from icsl_stream.evaluation.samples import Sample, schedule
from icsl_stream.evaluation.warm_up import warm_up
from icsl_stream.features.classes import class_key
from icsl_stream.kafka.reader import TopicReader
from icsl_stream.kafka.replay import first_timestamp, replay
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.inputs import Event
from icsl_stream.messages.outputs import Alert
from icsl_stream.scores.counts import WARM_UP, Accuracy
from icsl_stream.settings import Settings
from icsl_stream.worker.embedded import embedded_deployment

# The mock keeps only the last 5 MB of a partition, so the input must not run far ahead of the
# worker.
MAX_AHEAD_BYTES = 2 << 20
MAX_AHEAD_RECORDS = 12_000
# The counts in a score whose sum is the number of input records that have been processed.
RECORD_COUNTS = (
    "events",
    "labels_seen",
    "early_labels",
    "held_labels",
    "expired_labels",
    "late_labels",
)


class _OutputScorer:
    """Builds the demo's result from the messages on the output topics."""

    def __init__(self, topics: Topics) -> None:
        self.result = Result()
        self.records_done = 0
        self._topics = topics
        self._accuracy = Accuracy()
        self._truth: dict[int, str | None] = {}

    def remembering(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Pass the samples on, and keep each one's label to score its prediction with."""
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
        row = int(prediction["id"])
        predicted = prediction["label"]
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
    """Send `rows` samples as one stream, each label `delay` events after its own."""
    warm_up()
    with embedded_deployment(settings) as (cluster, is_ready):
        topics = cluster.topics
        outputs = cluster.partitions(
            topics.predictions, topics.alerts, topics.scores, topics.dead_letters
        )
        while not is_ready():
            time.sleep(0.05)
        scorer = _OutputScorer(topics)
        started = time.process_time()
        result = scorer.result
        chunks = replay(
            cluster, schedule(scorer.remembering(samples), stream, delay), first_timestamp(rows)
        )
        with closing(TopicReader(cluster.settings, dict.fromkeys(outputs, 0))) as reader:

            def read_outputs() -> None:
                is_ready()
                for message in reader.poll(0.05):
                    scorer.add(message)
                result.events_per_cpu_second = result.predictions / (time.process_time() - started)
                on_progress(result)

            sent = 0
            ahead: deque[tuple[int, int]] = deque()  # records sent so far, and the chunk's bytes
            for chunk, size in chunks:
                result.events += sum(isinstance(record, Event) for record in chunk)
                sent += len(chunk)
                ahead.append((sent, size))
                while (
                    sent - scorer.records_done > MAX_AHEAD_RECORDS
                    or sum(size for _, size in ahead) > MAX_AHEAD_BYTES
                ):
                    read_outputs()
                    while ahead and ahead[0][0] <= scorer.records_done:
                        ahead.popleft()
            while scorer.records_done < sent or result.predictions < result.events:
                read_outputs()
        return result
