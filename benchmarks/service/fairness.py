"""The latency of quiet streams while one stream takes a burst."""

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice, takewhile
from multiprocessing import get_context

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.listener import DELAY_HEADER, Delays, listening
from benchmarks.service.load import Sender, interleaved, names_on_each_partition, stream_rows
from benchmarks.tables import print_table
from icsl_stream.worker.routing.router import partition_of

BUSY = "busy"
BURST_EVENTS = 150_000
QUIET_STREAMS = 16
QUIET_PER_SECOND = 200
MEMORY_ROWS = 500
CALM_S = 5
BEFORE, DURING = "All, before the burst", "All, during it"


def send_burst(bench: Bench, prefix: str, events: int) -> float:
    """Returns when it began, on the monotonic clock, which processes share."""
    rows = stream_rows(bench.samples(), BUSY, range(events))
    sender = Sender(bench.brokers, prefix)
    time.sleep(CALM_S)
    began = time.monotonic()
    sender.burst(rows)
    return began


def measure(bench: Bench, model: str, events: int) -> tuple[float, dict[str, Delays]]:
    """How long the burst took to answer, and the delays of each group of quiet events."""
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
        BEFORE: [i for i, time_s in sent.items() if 0 < began - time_s < CALM_S],
        DURING: during,
        "On the busy stream's partition": beside,
        "On other partitions": set(during) - beside,
    }
    lasted_s = arrivals[last_id].time_s - began
    return lasted_s, {name: Delays.of(ids, sent, arrivals) for name, ids in groups.items()}


def run(bench: Bench) -> float:
    """Returns the built-in model's p99 during the burst over that before it."""
    events = bench.scaled(BURST_EVENTS)
    results = {model: measure(bench, model, events) for model in ("builtin", "majority")}
    rows = (
        [f"`{model}`", f"{lasted_s:.1f}", name, *delays.cells()]
        for model, (lasted_s, groups) in results.items()
        for name, delays in groups.items()
    )
    title = f"Latency of {QUIET_STREAMS} quiet streams beside a burst of {events:,} events"
    print_table(title, ["Model", "Burst answered in, s", "Quiet streams", *DELAY_HEADER], rows)
    _, groups = results["builtin"]
    return groups[DURING].p99_ms / groups[BEFORE].p99_ms
