"""The built-in model on one stream, beside its backtest and River's forest in Quix Streams."""

import json
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import stream_rows
from benchmarks.tables import percent, print_table
from harness.processes import icsl

DATA = ["elec", "cover"]  # 8 and 54 features
UNSCORED_ROWS = 100


class Outcome(NamedTuple):
    """The speed and the accuracy of one way to run a stream."""

    events_per_cpu_second: float
    accuracy: float


def served(bench: Bench, command: list[str], model: str, data: str, events: int) -> Outcome:
    with bench.trial(command, data, model=model) as trial:
        rows = list(stream_rows(trial.samples, data, range(events)))
        rate = trial.events_per_cpu_second(lambda: trial.process_backlog(rows))
        predictions = trial.check()
    answers = [predictions[data, row.id] for row in rows]
    # A model that got its labels only after the events would have had less to do.
    behind = median(number - answer["labels_seen"] for number, answer in enumerate(answers))
    assert behind == 0, f"{model} predicted {behind} labels behind"
    right = [answer["label"] == row.label for answer, row in zip(answers, rows, strict=True)]
    return Outcome(rate, fmean(right[UNSCORED_ROWS:]))


def evaluated(bench: Bench, data: str, events: int) -> Outcome:
    result = json.loads(icsl("evaluate", bench.path(data), "--limit", events, "--json").stdout)
    assert result["predictions"] == result["labels_seen"] == events, result
    return Outcome(result["events_per_cpu_second"], result["accuracy"])


def table_row(bench: Bench, data: str) -> tuple[list[str], float]:
    """The row, and the worker's speed over the forest's."""
    whole = len(bench.samples(data))
    events = min(whole, UNSCORED_ROWS + bench.scaled(whole))
    ours = served(bench, WORKER, "builtin", data, events)
    others = evaluated(bench, data, events), served(bench, bench.quix, "arf", data, events)
    cells = (f"{rate:,.0f} ({percent(accuracy)})" for rate, accuracy in (ours, *others))
    ratios = [ours.events_per_cpu_second / other.events_per_cpu_second for other in others]
    return [data, f"{events:,}", *cells, *map("{:.2f}".format, ratios)], ratios[-1]


def run(bench: Bench) -> list[float]:
    header = ["Stream", "Events", "Worker", "`icsl evaluate`", "River ARF in Quix Streams"]
    header += ["Worker / `evaluate`", "Worker / ARF"]
    title = "The built-in model on one stream: events per CPU second (accuracy)"
    rows, ratios = zip(*(table_row(bench, data) for data in DATA), strict=True)
    print_table(title, header, rows)
    return list(ratios)
