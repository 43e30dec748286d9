"""Runs one service, the worker or a peer, on fresh topics, and checks its outputs."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from uuid import uuid4

import orjson

from benchmarks.service import usage
from benchmarks.service.listener import listening
from benchmarks.service.load import Row, Sender, interleaved, names_on_each_partition
from harness.deployment import Deployment
from harness.processes import ROOT, Process, Processes, wait_for
from icsl_stream.evaluation.samples import Sample
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.settings import Settings

WARM_UP_ROWS = 150
FREEZE_S = 4  # well within every service's session timeout
TIMEOUT_S = 3600


class Trial:
    """A service's processes and topics, with a sender for its input."""

    def __init__(self, brokers: str, folder: Path, samples: list[Sample]) -> None:
        self.deployment = Deployment(brokers, Processes(folder), folder)
        self.deployment.icsl("topics", "create")
        self.cluster = Cluster(Settings(brokers=brokers, prefix=self.deployment.prefix))
        self.partitions = len(self.cluster.partitions(self.cluster.topics.features))
        self.sender = Sender(brokers, self.deployment.prefix)
        self.folder = folder
        self.samples = samples
        self.processes: list[Process] = []

    def start(self, command: list[str], disk: str = "disk", **settings: str) -> Process:
        """Start a process. The peers read the worker's variables, and join a group of its name."""
        settings |= {"data_dir": str(self.folder / disk), "partitions": str(self.partitions)}
        env = {f"ICSL_{name.upper()}": value for name, value in settings.items()}
        env |= self.deployment.env | {"PYTHONPATH": str(ROOT)}
        self.processes.append(Process(command, env, self.folder / f"{uuid4().hex}.log"))
        return self.processes[-1]

    def warm_up(self) -> None:
        """Gets start-up and lazy imports over with, on streams of their own."""
        streams = names_on_each_partition("warm-up", self.partitions)
        self.sender.backlog(interleaved(self.samples, dict.fromkeys(streams, range(WARM_UP_ROWS))))
        self.settle()

    def process_backlog(self, rows: Iterable[Row]) -> None:
        """Send the rows while the processes are frozen, and wait for their predictions."""
        rows = iter(rows)
        for first in rows:
            with self._frozen():
                self.sender.backlog(chain([first], _for_seconds(FREEZE_S, rows)))
            self.await_predictions()

    def cpu_seconds(self, work: Callable[[], object]) -> list[float]:
        """The CPU time that each process spends on `work`.

        It counts up to the commit of the last offset, since some services save their state only
        then.
        """
        before = [usage.cpu_seconds(process.pid) for process in self.processes]
        work()
        self.settle()
        return [usage.cpu_seconds(p.pid) - s for p, s in zip(self.processes, before, strict=True)]

    def events_per_cpu_second(self, work: Callable[[], object]) -> float:
        before = self.sender.events
        seconds = sum(self.cpu_seconds(work))
        return (self.sender.events - before) / seconds

    def await_predictions(self) -> None:
        partitions = self.cluster.partitions(self.cluster.topics.predictions)
        self.wait(lambda: sum(self.cluster.end_offsets(partitions).values()) >= self.sender.events)

    def settle(self) -> None:
        self.await_predictions()
        self.wait(lambda: self.deployment.status()["lag"] == 0)

    def wait(self, condition: Callable[[], bool]) -> None:
        def is_met() -> bool:
            self.check_running()
            return condition()

        wait_for(is_met, TIMEOUT_S)

    def check_running(self) -> None:
        for process in self.processes:
            assert process.poll() is None, process.log[-5000:]

    def check(self) -> dict[tuple[str, str], dict]:
        """Fails unless each event was predicted and each label learned. Returns the predictions."""
        self.settle()
        self.check_labels(self.sender.labels)
        predictions = self.deployment.predictions()
        assert len(predictions) == self.sender.events, (len(predictions), self.sender.events)
        return predictions

    def check_labels(self, streams: Iterable[str]) -> None:
        """Sends each stream one more event, whose prediction says how many labels it has seen."""
        probes = [Row(stream, uuid4().hex, self.samples[0].features, None) for stream in streams]
        with listening(self.cluster, self.cluster.topics.predictions) as arrivals:
            self.sender.burst(probes)
            self.wait(lambda: all(probe.id in arrivals for probe in probes))
        for stream, probe_id, *_ in probes:
            seen = orjson.loads(arrivals[probe_id].value)["labels_seen"]
            sent = self.sender.labels[stream]
            assert seen == sent, f"{stream} has learned {seen} labels of {sent}"

    def stop(self) -> None:
        while self.processes:
            self.processes[-1].stop()
            self.processes.pop()

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        # The peers make topics of their own, with the prefix somewhere in the name.
        own = [t for t in self.cluster.fetch_metadata().topics if self.deployment.prefix in t]
        for deleted in self.cluster.admin.delete_topics(own).values():
            deleted.result()

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        members = [member for process in self.processes for member in usage.family(process.pid)]
        for member in members:
            member.suspend()
        try:
            yield
        finally:
            for member in members:
                member.resume()


def _for_seconds(seconds: float, rows: Iterator[Row]) -> Iterator[Row]:
    deadline = time.monotonic() + seconds
    for row in rows:
        yield row
        if time.monotonic() > deadline:
            return
