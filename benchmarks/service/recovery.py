"""What a worker has to read back, and how long that takes."""

import time
from collections.abc import Iterable
from contextlib import closing
from uuid import uuid4

from benchmarks.service.bench import WORKER
from benchmarks.service.trial import Trial
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.reader import TopicReader


def changelog_bytes(cluster: Cluster) -> int:
    """Keys and values between the first and end offsets, before Kafka's compression."""
    starts = cluster.first_offsets(cluster.partitions(cluster.topics.changelog))
    with closing(TopicReader(cluster.settings, starts)) as reader:
        return sum(len(m.key() or b"") + len(m.value() or b"") for m in reader.until_end())


def restart_seconds(trial: Trial, streams: Iterable[str], disk: str = "", **settings: str) -> float:
    """From launch until each stream answers with all its labels. No `disk` means an empty one."""
    trial.stop()
    launched = time.monotonic()
    trial.start(WORKER, disk or uuid4().hex, **settings)
    trial.check_labels(streams)
    return time.monotonic() - launched
