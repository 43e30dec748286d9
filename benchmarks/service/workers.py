"""What a second worker costs, and how the two share the work."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import interleaved, names, names_on_each_partition
from benchmarks.service.trial import Trial
from benchmarks.tables import print_table
from icsl_stream.worker.routing.router import partition_of

STREAMS = 64
EVENTS_EACH = {"builtin": 1000, "majority": 3000}
ROUTED_EVENTS = 200_000


@contextmanager
def running(bench: Bench, model: str, workers: int) -> Iterator[Trial]:
    with bench.topics() as trial:
        for number in range(workers):
            trial.start(WORKER, f"disk-{number}", model=model).await_log("Worker ready")
        trial.warm_up()
        yield trial
        assert trial.deployment.status()["workers"] == workers
        trial.check()


def cpu_seconds(trial: Trial, streams: list[str], events_each: int) -> list[float]:
    rows = interleaved(trial.samples, dict.fromkeys(streams, range(events_each)))
    return trial.cpu_seconds(lambda: trial.process_backlog(rows))


def assignments(trial: Trial) -> list[list[int]]:
    lines = (re.findall(r"Worker ready: partitions (\[.*\])", p.log)[-1] for p in trial.processes)
    return list(map(json.loads, lines))


def routing_microseconds(bench: Bench) -> float:
    """The one stream belongs to the worker that does not route."""
    with running(bench, "majority", 2) as trial:
        held = assignments(trial)
        events = bench.scaled(ROUTED_EVENTS)
        router = next(number for number, own in enumerate(held) if 0 in own)
        stream = names_on_each_partition("routed", trial.partitions)[held[1 - router][0]]
        return 1e6 * cpu_seconds(trial, [stream], events)[router] / events


def table_rows(bench: Bench) -> Iterator[list[str]]:
    for model in EVENTS_EACH:
        each = bench.scaled(EVENTS_EACH[model])
        streams = names("stream", STREAMS)
        with running(bench, model, 1) as trial:
            one = cpu_seconds(trial, streams, each)
        with running(bench, model, 2) as trial:
            two = cpu_seconds(trial, streams, each)
            homes = [partition_of(stream, trial.partitions) for stream in streams]
            split = " and ".join(str(sum(map(homes.count, own))) for own in assignments(trial))
        costs = (f"{1e6 * sum(seconds) / (STREAMS * each):,.1f}" for seconds in (one, two))
        shares = " and ".join(f"{seconds / sum(two):.0%}" for seconds in two)
        extra = f"{sum(two) / sum(one) - 1:+.1%}"
        yield [f"`{model}`", f"{STREAMS * each:,}", *costs, extra, split, shares]


def run(bench: Bench) -> None:
    title = f"{STREAMS} streams on a backlog: CPU microseconds an event, all workers together"
    header = [
        "Model",
        "Events",
        "One worker",
        "Two workers",
        "Extra",
        "Streams",
        "Shares of the CPU",
    ]
    print_table(title, header, table_rows(bench))
    print(f"\nRouting alone: {routing_microseconds(bench):.1f} CPU microseconds an event")
