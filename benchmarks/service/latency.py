"""The time from producing an event to receiving its prediction, at a steady rate."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.listener import DELAY_HEADER, delay_cells, listening
from benchmarks.service.load import Row, interleaved, names, unlabelled
from benchmarks.service.trial import Trial
from benchmarks.tables import print_table

PER_SECOND = 1000
WARM_UP_EVENTS = 3000
EVENTS = 12_000
MEMORY_ROWS = 9000  # for each stream beforehand: a full memory is the slowest


def measure(trial: Trial, topic: str, rows: Iterable[Row], events: int) -> list[str]:
    with listening(trial.cluster, topic) as arrivals:
        sent = trial.sender.paced(islice(rows, WARM_UP_EVENTS + events), PER_SECOND)
        trial.wait(lambda: arrivals.keys() >= sent.keys())
    return delay_cells(list(sent)[WARM_UP_EVENTS:], sent, arrivals)


def floor(bench: Bench) -> list[str]:
    """The latency of Kafka alone, with no worker."""
    with bench.topics() as trial:
        rows = interleaved(trial.samples, {"floor": count()})
        return measure(trial, trial.cluster.topics.features, rows, bench.scaled(EVENTS))


def served(bench: Bench, model: str, streams: int, labels: bool = True) -> list[str]:
    with bench.trial(WORKER, model=model) as trial:
        rows = interleaved(trial.samples, {name: count() for name in names("live", streams)})
        trial.process_backlog(islice(rows, streams * bench.scaled(MEMORY_ROWS)))
        trial.settle()
        live = rows if labels else unlabelled(rows)
        cells = measure(trial, trial.cluster.topics.predictions, live, bench.scaled(EVENTS))
        trial.check()
    return cells


def run(bench: Bench) -> None:
    def rows() -> Iterator[list[str]]:
        yield ["Kafka alone: produce to consume", *floor(bench)]
        yield ["Trivial model, 1 stream", *served(bench, "majority", 1)]
        yield ["Built-in model, 1 stream", *served(bench, "builtin", 1)]
        yield ["Built-in model, 8 streams", *served(bench, "builtin", 8)]
        yield ["Built-in model, 1 stream, label topic idle", *served(bench, "builtin", 1, False)]

    print_table(f"Latency at {PER_SECOND:,} events a second", ["Case", *DELAY_HEADER], rows())
