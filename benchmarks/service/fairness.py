"""The latency of quiet streams while one stream takes a burst."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice, takewhile
from multiprocessing import get_context

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.listener import DELAY_HEADER, delay_cells, listening
from benchmarks.service.load import Sender, interleaved, names_on_each_partition, stream_rows
from benchmarks.tables import print_table
from icsl_stream.worker.routing.router import partition_of

BUSY = "busy"
BURST_EVENTS = 150_000
QUIET_STREAMS = 16
QUIET_PER_SECOND = 200
MEMORY_ROWS = 500
CALM_S = 5


def send_burst(bench: Bench, prefix: str, events: int) -> float:
    """Returns when it began, on the monotonic clock, which processes share."""
    rows = stream_rows(bench.samples(), BUSY, range(events))
    sender = Sender(bench.brokers, prefix)
    time.sleep(CALM_S)
    began = time.monotonic()
    sender.burst(rows)
    return began


def table_rows(bench: Bench, model: str, events: int) -> Iterator[list[str]]:
    # The burst has a process of its own, or it would keep the listener waiting for the GIL.
    with (
        bench.trial(WORKER, model=model) as trial,
        ProcessPoolExecutor(1, get_context("spawn")) as other,
    ):
        partitions = trial.partitions
        quiet = names_on_each_partition("quiet", partitions, QUIET_STREAMS // partitions)
        rows = interleaved(trial.samples, {name: count() for name in quiet})
        trial.process_backlog(islice(rows, len(quiet) * MEMORY_ROWS))
        last_id = f"{BUSY}-{events - 1}"

        def is_under_way(_: object) -> bool:
            trial.check_running()
            return last_id not in arrivals and not (burst.done() and burst.exception())

        with listening(trial.cluster, trial.cluster.topics.predictions) as arrivals:
            burst = other.submit(send_burst, bench, trial.deployment.prefix, events)
            sent = trial.sender.paced(takewhile(is_under_way, rows), QUIET_PER_SECOND)
            began = burst.result()
            trial.wait(lambda: arrivals.keys() >= sent.keys())
        trial.sender.events += events
        trial.sender.labels[BUSY] += events
        streams = {event_id: stream for stream, event_id in trial.check()}

    during = [event_id for event_id, time_s in sent.items() if time_s >= began]
    busy_partition = partition_of(BUSY, partitions)
    beside = {i for i in during if partition_of(streams[i], partitions) == busy_partition}
    groups = {
        "All, before the burst": [i for i, time_s in sent.items() if 0 < began - time_s < CALM_S],
        "On the busy stream's partition": beside,
        "On other partitions": set(during) - beside,
    }
    lasted = f"{arrivals[last_id].time_s - began:.1f}"
    for name, ids in groups.items():
        yield [f"`{model}`", lasted, name, *delay_cells(ids, sent, arrivals)]


def run(bench: Bench) -> None:
    events = bench.scaled(BURST_EVENTS)
    title = f"Latency of {QUIET_STREAMS} quiet streams beside a burst of {events:,} events"
    rows = (row for model in ("builtin", "majority") for row in table_rows(bench, model, events))
    print_table(title, ["Model", "Burst answered in, s", "Quiet streams", *DELAY_HEADER], rows)
