"""What scores and the status page cost: python -m benchmarks.monitoring STREAMS_DIR HOST:PORT"""

import sys
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import monotonic, process_time, sleep
from unittest.mock import patch

import urllib3
from msgspec.json import encode

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.usage import cpu_seconds
from benchmarks.tables import print_table
from harness.processes import free_port, wait_for
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.monitoring.scores import ScoreObserver
from icsl_stream.engine.state.transaction import MemoryStore
from icsl_stream.evaluation.samples import schedule
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.status.records import HISTORY_HEADER
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings
from icsl_stream.worker.processing.processor import PartitionStats
from icsl_stream.worker.processing.stats import SCORES_PER_SECOND

ROWS = 12_000
STREAMS = 10_000
SCORES_EACH = 60
WATCH_S = 30
REFRESH_S = 4


def _timed(method, spent):
    def timed(*arguments):
        began = process_time()
        method(*arguments)
        spent[0] += process_time() - began

    return timed


def scoring(samples, events_a_step):
    """The microseconds per event that go to the scores and to the whole engine, and its state."""
    store = MemoryStore()
    settings = Settings()
    spent = [0.0]
    engine = Engine(store, settings, local_models(settings))
    records = list(schedule(samples, "s", 0))
    methods = {
        n: _timed(getattr(ScoreObserver, n), spent) for n in ("answered", "labelled", "save")
    }
    began = process_time()
    with patch.multiple(ScoreObserver, **methods):
        for start in range(0, len(records), 2 * events_a_step):
            step = engine.step(records[start : start + 2 * events_a_step])
            store.apply(step.changes)
    times = [1e6 * seconds / len(samples) for seconds in (spent[0], process_time() - began)]
    return times, store, step


def publishing(store, step, times=5000):
    """The microseconds to make one score's record, the score, its history and its size."""
    stats = PartitionStats()
    began = process_time()
    for _ in range(times):
        stats.unpublished |= step.counts
        ((score, history),) = stats.take_scores(store)
        value = encode(score)
    return 1e6 * (process_time() - began) / times, score, history, len(value)


def page(bench, score, history):
    """Measures the status page while the scores topic fills as fast as a worker may publish."""
    port = free_port()
    with bench.topics() as trial:
        topic = trial.cluster.topics.scores
        headers = {HISTORY_HEADER: history}
        publisher = Publisher(trial.cluster.settings)
        names = cycle(f"stream-{number}" for number in range(STREAMS))

        def publish(count):
            publisher.send(
                Message(topic, name.encode(), encode(score | {"stream": name}), headers)
                for name in islice(names, count)
            )

        publish(STREAMS * SCORES_EACH)
        worker = trial.start([*WORKER, "--web-port", str(port)]).await_log("Worker ready")

        def look():
            began = monotonic()
            text = urllib3.request("GET", f"http://127.0.0.1:{port}/", timeout=60).data.decode()
            return f"<dd>{STREAMS:,}</dd>" in text and "Reading" not in text and monotonic() - began

        def share_of_a_core(turn):
            began = monotonic()
            used = cpu_seconds(worker.pid)
            while monotonic() - began < WATCH_S:
                publish(REFRESH_S * SCORES_PER_SECOND)
                turn()
                sleep(REFRESH_S)
            return f"{(cpu_seconds(worker.pid) - used) / (monotonic() - began):.1%}"

        yield "CPU of an idle worker", share_of_a_core(lambda: None)
        began = monotonic()
        looks = []
        wait_for(look)
        yield "The first look", f"{monotonic() - began:.1f} s"
        yield "CPU while the page is open", share_of_a_core(lambda: looks.append(wait_for(look)))
        yield "A refresh", f"{median(looks):.2f} s"
        yield "A click between refreshes", f"{median(wait_for(look) for _ in range(5)):.3f} s"
        yield "CPU once it is closed", share_of_a_core(lambda: None)


def run(bench):
    samples = bench.samples()[:ROWS]
    rows = []
    for size in (1, 1000):
        (own, whole), *state = scoring(samples, size)
        rows.append([f"Scoring, in batches of {size:,}", f"{own:.1f} of {whole:.0f} µs an event"])
    cost, score, history, size = publishing(*state)
    rows.append(["Making a score", f"{cost:.0f} µs, {size} + {len(history):,} bytes"])
    print_table("Scores, with the built-in model", ["", ""], rows)
    title = f"The page, with {SCORES_EACH} scores for each of {STREAMS:,} streams"
    print_table(title, ["", ""], page(bench, score, history))


if __name__ == "__main__":
    run(Bench(sys.argv[2], Path(sys.argv[1]), 1, None))
