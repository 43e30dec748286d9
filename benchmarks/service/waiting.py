"""The RAM, disk and recovery time of a worker with millions of events that await labels."""

import time
from collections.abc import Iterator

from benchmarks.service.bench import WORKER, Bench, restart_seconds
from benchmarks.service.load import interleaved, names_on_each_partition, unlabelled
from benchmarks.service.usage import changelog_bytes, disk_bytes, megabytes, peak_ram_bytes
from benchmarks.tables import print_table

EVENTS = 10_000_000
LABELS_EACH = 125


def figures(bench: Bench) -> Iterator[list[str]]:
    with bench.trial(WORKER) as trial:
        streams = names_on_each_partition("waiting", trial.partitions)
        numbers = range(bench.scaled(EVENTS) // len(streams))

        def label(some: range) -> None:
            trial.sender.label(interleaved(trial.samples, dict.fromkeys(streams, some)))
            trial.settle()
            trial.check_labels(streams)

        def peak_ram() -> str:
            return megabytes(peak_ram_bytes(trial.processes[0].pid))

        rows = unlabelled(interleaved(trial.samples, dict.fromkeys(streams, numbers)))
        rate = trial.events_per_cpu_second(lambda: trial.sender.backlog(rows))
        scores = trial.deployment.status()["streams"]
        pending = sum(scores[stream]["pending"] for stream in streams)
        assert pending == len(streams) * len(numbers), scores
        yield ["Events waiting", f"{pending:,}"]
        yield ["Events per CPU second", f"{rate:,.0f}"]
        yield ["Peak RAM, MB", peak_ram()]
        trial.stop()
        yield ["Disk, MB", megabytes(disk_bytes(trial.folder / "disk"))]
        yield ["Changelog, uncompressed MB", megabytes(changelog_bytes(trial.cluster))]

        yield ["Restart on the same disk, s", f"{restart_seconds(trial, streams, 'disk'):.1f}"]
        label(numbers[:LABELS_EACH])
        learned = sum(trial.sender.labels[stream] for stream in streams)
        yield ["Labels of the oldest events then learned", f"{learned:,}"]
        yield ["Restart on an empty disk, s", f"{restart_seconds(trial, streams):.1f}"]
        label(numbers[LABELS_EACH : 2 * LABELS_EACH])  # the waiting events have come back too
        yield ["Peak RAM in that recovery, MB", peak_ram()]

        def all_have_expired() -> bool:
            time.sleep(1)
            scores = trial.deployment.status()["streams"]
            return not any(scores[stream]["pending"] for stream in streams)

        trial.stop()
        launched = time.monotonic()
        trial.start([*WORKER, "--accept-changes"], "disk", label_wait="1s")
        trial.wait(all_have_expired)
        yield ["Expiry of them all after a restart, s", f"{time.monotonic() - launched:.0f}"]
        yield ["Peak RAM in that expiry, MB", peak_ram()]


def run(bench: Bench) -> None:
    print_table("Events with no labels", ["Figure", "Value"], figures(bench))
