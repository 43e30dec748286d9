"""What a second worker costs, and how the two share the work."""

from collections.abc import Iterator

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.rows import interleaved, names
from benchmarks.tables import print_table

STREAMS = 64
EVENTS_EACH = {"builtin": 1000, "majority": 3000}


def cpu_seconds(bench: Bench, model: str, workers: int, events_each: int) -> list[float]:
    with bench.topics() as trial:
        for number in range(workers):
            trial.start(WORKER, f"disk-{number}", model=model).await_log("Worker ready")
        trial.warm_up()
        numbers = dict.fromkeys(names("stream", STREAMS), range(events_each))
        seconds = trial.cpu_seconds(lambda: trial.work_off(interleaved(trial.samples, numbers)))
        assert trial.deployment.status()["workers"] == workers
        trial.check()
    return seconds


def table_rows(bench: Bench) -> Iterator[list[str]]:
    for model in EVENTS_EACH:
        each = bench.scaled(EVENTS_EACH[model])
        one, two = (cpu_seconds(bench, model, workers, each) for workers in (1, 2))
        costs = (f"{1e6 * sum(seconds) / (STREAMS * each):,.1f}" for seconds in (one, two))
        shares = " and ".join(f"{seconds / sum(two):.0%}" for seconds in two)
        extra = f"{sum(two) / sum(one) - 1:+.1%}"
        yield [f"`{model}`", f"{STREAMS * each:,}", *costs, extra, shares]


def run(bench: Bench) -> None:
    title = f"{STREAMS} streams on a backlog: CPU microseconds an event, all workers together"
    header = ["Model", "Events", "One worker", "Two workers", "Extra", "Their shares of the CPU"]
    print_table(title, header, table_rows(bench))
