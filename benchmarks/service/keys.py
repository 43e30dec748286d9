"""The RAM and the disk of a worker whose stream has ten million keys with a history."""

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import stream_rows, unlabelled
from benchmarks.service.usage import disk_bytes, megabytes, peak_ram_bytes
from benchmarks.tables import print_table
from icsl_stream.evaluation.samples import Sample

EVENTS = 2_500_000
KEYS = ("card", "account", "device", "address")  # each event brings a new value of each


def run(bench: Bench) -> None:
    events = bench.scaled(EVENTS)
    with bench.trial(WORKER, model="builtin", keys=",".join(KEYS)) as trial:
        rows = (
            row._replace(features=dict.fromkeys(KEYS, number) | {"amount": number % 997 / 10})
            for number, row in enumerate(stream_rows([Sample({}, "a")], "keys", range(events)))
        )
        rate = trial.events_per_cpu_second(lambda: trial.sender.backlog(unlabelled(rows)))
        ram = peak_ram_bytes(trial.processes[0].pid)
        trial.stop()
        sizes = ram, disk_bytes(trial.folder / "disk")
    header = ["Keys", "Waiting events", "Events per CPU second", "Peak RAM, MB", "Disk, MB"]
    row = [f"{events * len(KEYS):,}", f"{events:,}", f"{rate:,.0f}", *map(megabytes, sizes)]
    print_table("Many keys with the built-in model", header, [row])
