"""The time from producing an event to receiving its prediction, at a steady rate."""

import time
from collections.abc import Iterable
from itertools import count, islice
from typing import NamedTuple

from benchmarks.service import usage
from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.listener import DELAY_HEADER, Delays, listening
from benchmarks.service.load import Row, interleaved, names
from benchmarks.service.trial import Trial
from benchmarks.tables import print_table

PER_SECOND = 1000
WARM_UP_EVENTS = 3000
EVENTS = 15_000
STREAMS = (1, 16, 200)
# Each stream gets so many rows beforehand, within a total. A full memory is the slowest.
MEMORY_ROWS = 9000
ALL_MEMORY_ROWS = 400_000
SPREAD = 0.25  # of those counts, or all streams would refresh at the same moments
BROKER_WARM_UP_S = 60  # its JVM is slow at first


class Outcome(NamedTuple):
    """The delays, and the shares of a core that the worker and the broker took meanwhile."""

    delays: Delays
    worker_share: float | None
    broker_share: float | None

    def cells(self) -> list[str]:
        shares = ("" if share is None else f"{share:.0%}" for share in self[1:])
        return [*self.delays.cells(), *shares]


def measure(bench: Bench, trial: Trial, topic: str, rows: Iterable[Row]) -> Outcome:
    pids = [trial.processes[0].pid if trial.processes else None, usage.broker_pid(bench.brokers)]
    with listening(trial.cluster, topic) as arrivals:
        trial.sender.paced(islice(rows, WARM_UP_EVENTS), PER_SECOND)
        before = [pid and usage.cpu_seconds(pid) for pid in pids]
        began = time.monotonic()
        sent = trial.sender.paced(islice(rows, bench.scaled(EVENTS)), PER_SECOND)
        lasted = time.monotonic() - began
        shares = [
            pid and (usage.cpu_seconds(pid) - seconds) / lasted
            for pid, seconds in zip(pids, before, strict=True)
        ]
        trial.wait(lambda: arrivals.keys() >= sent.keys())
    return Outcome(Delays.of(sent, sent, arrivals), *shares)


def floor(bench: Bench) -> Outcome:
    """Kafka alone, with no worker."""
    with bench.topics() as trial:
        rows = interleaved(trial.samples, {"floor": count()})
        return measure(bench, trial, trial.cluster.topics.features, rows)


def served(bench: Bench, model: str, streams: int) -> Outcome:
    with bench.trial(WORKER, model=model) as trial:
        usual = min(MEMORY_ROWS, ALL_MEMORY_ROWS // streams)
        earlier = {
            name: bench.scaled(usual * (1 + SPREAD * at / streams))
            for at, name in enumerate(names("live", streams))
        }
        trial.process_backlog(interleaved(trial.samples, {s: range(n) for s, n in earlier.items()}))
        trial.settle()
        rows = interleaved(trial.samples, {name: count(first) for name, first in earlier.items()})
        outcome = measure(bench, trial, trial.cluster.topics.predictions, rows)
        trial.check()
    return outcome


def warm_broker(bench: Bench) -> None:
    with bench.trial(WORKER, model="majority") as trial:
        rows = interleaved(trial.samples, {name: count() for name in names("warm", 16)})
        trial.sender.paced(islice(rows, bench.scaled(PER_SECOND * BROKER_WARM_UP_S)), PER_SECOND)


def run(bench: Bench) -> dict[int, tuple[float, float]]:
    """Returns, by the number of streams, the median and the p99 over the trivial model's."""
    rows = [["Kafka alone", "", *floor(bench).cells()]]
    ratios = {}
    for streams in STREAMS:
        trivial, ours = (served(bench, model, streams) for model in ("majority", "builtin"))
        rows += [
            ["`majority`", str(streams), *trivial.cells()],
            ["`builtin`", str(streams), *ours.cells()],
        ]
        ratios[streams] = (
            ours.delays.median_ms / trivial.delays.median_ms,
            ours.delays.p99_ms / trivial.delays.p99_ms,
        )
    header = ["Model", "Streams", *DELAY_HEADER, "Worker's CPU", "Broker's CPU"]
    print_table(f"Latency at {PER_SECOND:,} events a second", header, rows)
    return ratios
