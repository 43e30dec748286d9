"""Events per CPU second with a trivial model, beside stock Faust and Quix Streams."""

from benchmarks.service.bench import STOCK_FAUST, WORKER, Bench
from benchmarks.service.load import stream_rows
from benchmarks.tables import print_table

EVENTS = 150_000


def speed(bench: Bench, command: list[str], events: int) -> float:
    with bench.trial(command, model="majority") as trial:
        rows = stream_rows(trial.samples, "elec", range(events))
        rate = trial.events_per_cpu_second(lambda: trial.process_backlog(rows))
        trial.check()
    return rate


def run(bench: Bench) -> float:
    """Returns our speed over that of Quix Streams."""
    events = bench.scaled(EVENTS)
    commands = {"Ours": WORKER, "Quix Streams": bench.quix, "Stock Faust": STOCK_FAUST}
    speeds: dict[str, float] = {}

    def row(name: str) -> list[str]:
        speeds[name] = speed(bench, commands[name], events)
        return [name, f"{speeds[name]:,.0f}", f"{speeds['Ours'] / speeds[name]:.1f}"]

    header = ["Service", "Events per CPU second", "Ours, as a multiple"]
    print_table(f"The trivial model on a backlog of {events:,} events", header, map(row, commands))
    return speeds["Ours"] / speeds["Quix Streams"]
