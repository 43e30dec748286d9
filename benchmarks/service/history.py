"""Whether the changelog and the time to recover follow the live state or the history."""

from collections.abc import Iterator
from itertools import count, islice

from benchmarks.service.bench import WORKER, Bench, restart_seconds
from benchmarks.service.load import interleaved, names
from benchmarks.service.usage import changelog_bytes, megabytes
from benchmarks.tables import print_table

EVENTS = 100_000  # enough to fill each stream's memory
STREAMS = 4
SETTINGS = {"model": "majority", "label_wait": "2s"}
STEP_EVENTS = 10_000


def table_rows(bench: Bench) -> Iterator[list[str]]:
    streams = names("stream", STREAMS)
    step = bench.scaled(STEP_EVENTS)
    with bench.trial(WORKER, **SETTINGS) as trial:
        rows = interleaved(trial.samples, {name: count() for name in streams})
        sent = 0
        for events in (bench.scaled(EVENTS), 10 * bench.scaled(EVENTS)):
            # Steps keep record time moving with the work, so that ids expire along the way.
            while sent < events:
                trial.sender.burst(islice(rows, step))
                trial.await_predictions()
                sent += step
            trial.settle()
            trial.stop()
            size = changelog_bytes(trial.cluster)
            seconds = restart_seconds(trial, streams, **SETTINGS)
            yield [f"{sent:,}", megabytes(size), f"{seconds:.1f}"]


def run(bench: Bench) -> None:
    title = f"{STREAMS} streams, the trivial model, a label wait of {SETTINGS['label_wait']}"
    header = ["Events so far", "Changelog, uncompressed MB", "Restart on an empty disk, s"]
    print_table(title, header, table_rows(bench))
