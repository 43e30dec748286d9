"""The speed of a worker with many short streams, whose events come in turns."""

from functools import partial
from itertools import count, islice
from statistics import harmonic_mean

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import interleaved, names
from benchmarks.tables import print_table
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.samples import Sample
from icsl_stream.settings import Settings

STREAMS = 1000
# The streams' lengths differ, or every stream would refresh its model at the same time.
SHORTEST = 150
LONGEST = 250
LIVE_RATES = (1000, 5000)
LIVE_S = 12
BACKTESTED_STREAMS = 100


def served(bench: Bench, model: str, lengths: dict[str, int]) -> list[float]:
    """Events per CPU second on a backlog, and then live on the streams that it has left."""
    with bench.trial(WORKER, model=model) as trial:
        past = interleaved(trial.samples, {name: range(n) for name, n in lengths.items()})
        future = interleaved(trial.samples, {name: count(n) for name, n in lengths.items()})
        works = [partial(trial.process_backlog, past)]
        works += [partial(trial.sender.paced, islice(future, LIVE_S * r), r) for r in LIVE_RATES]
        rates = list(map(trial.events_per_cpu_second, works))
        trial.check()
    return rates


def backtested(samples: list[Sample], model: str, lengths: dict[str, int]) -> float:
    """Some of the same streams, each by itself. The rows are parsed already."""

    def rate(name: str) -> float:
        rows = interleaved(samples, {name: range(lengths[name])})
        own = [Sample(row.features, row.label) for row in rows]
        result = backtest(own, Settings(model=model), name)
        assert result.predictions == result.labels_seen == lengths[name]
        return result.events_per_cpu_second

    chosen = list(lengths)[:: max(1, len(lengths) // BACKTESTED_STREAMS)]
    rate(chosen[0])  # for the lazy imports
    return harmonic_mean(list(map(rate, chosen)), [lengths[name] for name in chosen])


def run(bench: Bench) -> None:
    streams = names("short", bench.scaled(STREAMS))
    step = (LONGEST - SHORTEST) / len(streams)
    lengths = {name: SHORTEST + int(step * number) for number, name in enumerate(streams)}

    def row(model: str) -> list[str]:
        rates = *served(bench, model, lengths), backtested(bench.samples(), model, lengths)
        return [f"`{model}`", *map("{:,.0f}".format, rates)]

    title = f"{len(streams):,} streams of {SHORTEST} to {LONGEST} events: events per CPU second"
    header = [
        "Model",
        "On a backlog",
        *(f"Live at {rate:,} a second" for rate in LIVE_RATES),
        "Backtest",
    ]
    print_table(title, header, map(row, ["builtin", "majority"]))
