"""The RAM of one worker with very many streams."""

from itertools import chain

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import interleaved, names
from benchmarks.service.usage import disk_bytes, megabytes, peak_ram_bytes
from benchmarks.tables import print_table

STREAMS = 10_000
LABELS_EACH = 100  # the end of the warm-up


def run(bench: Bench) -> None:
    streams = names("stream", bench.scaled(STREAMS))
    with bench.trial(WORKER, model="builtin") as trial:
        # One stream after another, which is quickest. The check then wakes each of them again.
        each = (interleaved(trial.samples, {name: range(LABELS_EACH)}) for name in streams)
        rate = trial.events_per_cpu_second(lambda: trial.sender.backlog(chain.from_iterable(each)))
        trial.check_labels(streams)
        ram = peak_ram_bytes(trial.processes[0].pid)
        trial.stop()
        sizes = ram, disk_bytes(trial.folder / "disk")
    header = ["Streams", "Labels each", "Events per CPU second", "Peak RAM, MB", "Disk, MB"]
    row = [f"{len(streams):,}", f"{LABELS_EACH}", f"{rate:,.0f}", *map(megabytes, sizes)]
    print_table("Many streams with the built-in model", header, [row])
