"""The tabpfn model beside a plain loop of TabPFNClassifier: python -m benchmarks.tabpfn_speed

Without --checkpoint the architecture is full-size and the weights are random, which is enough for
timing.
"""

import time
import warnings
from argparse import ArgumentParser
from contextlib import closing, redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import torch
from tabpfn import TabPFNClassifier

from benchmarks.tables import print_table
from harness.checkpoint import save_random_checkpoint
from harness.driver import Driver, prequential
from harness.model_workers import remote_driver, urls
from harness.processes import Processes, free_port
from icsl_stream.models.networks.loading import choose_device
from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.tabpfn.network import load_weights
from icsl_stream.models.networks.tabpfn.plain import MEMBERS
from icsl_stream.models.networks.tabpfn.v2.ensemble import Ensemble
from icsl_stream.settings import Settings

CONTEXT_ROWS = 1000
COLUMNS = 8
PLAIN_BATCH = 10
REFRESHES = (250, 10)
# Next to no arithmetic, so that most of the time goes to the work around the network.
# A network with next to no arithmetic, so that the time goes to the work around it.
HOLLOW = {"emsize": 4, "nhead": 1, "nlayers": 1}


def task(rows, seed):
    x = np.random.default_rng(seed).normal(size=(rows, COLUMNS)).round(4)
    return x, (x[:, 0] + x[:, 1] > 0).astype(int)


def plain_loop(settings, rounds):
    """Times a loop that refits `TabPFNClassifier` for each batch. Returns events and seconds.

    The package has its default options, but the weights are loaded only once. The loop would take
    streams in turn, so one stream gives the rate for any number.
    """
    classifier = TabPFNClassifier(
        model_path=load_weights(settings["checkpoint"]),
        device=settings["device"],
        n_estimators=MEMBERS,
        inference_precision="auto" if settings["precision"] == "auto" else torch.float32,
    )
    x, y = task(CONTEXT_ROWS + (1 + rounds) * PLAIN_BATCH, seed=0)
    ends = []
    for at in range(CONTEXT_ROWS, len(x), PLAIN_BATCH):  # the first round warms up
        with warnings.catch_warnings(action="ignore"):
            classifier.fit(x[at - CONTEXT_ROWS : at], y[at - CONTEXT_ROWS : at])
        classifier.predict_proba(x[at : at + PLAIN_BATCH])
        ends.append(time.perf_counter())
    return rounds * PLAIN_BATCH, ends[-1] - ends[0]


def through_the_engine(settings, rounds, refresh, streams, step, make=Driver, barrier=None):
    """Times our engine while it fits each stream `rounds` times. Returns events and seconds."""
    driver = make(**{"model": "tabpfn", "refresh": refresh} | settings)
    timed_from = CONTEXT_ROWS + step
    total = timed_from + rounds * refresh
    records = []
    for stream in range(streams):
        x, y = task(total, seed=stream)
        rows = [dict(zip("abcdefgh", row, strict=True)) for row in x.tolist()]
        records.append(prequential(rows, y.tolist(), stream=str(stream)))

    def between(start, stop):
        return [record for own in records for record in own[2 * start : 2 * stop]]

    filling = between(0, CONTEXT_ROWS)
    driver.run(*filling[::2], *filling[1::2])  # events before any label need no fit
    driver.run(*between(CONTEXT_ROWS, timed_from))  # warms up
    steps = [between(at, at + step) for at in range(timed_from, total, step)]
    if barrier:
        barrier.wait(600)
    started = time.perf_counter()
    predictions = [prediction for each in steps for prediction in driver.run(*each)]
    seconds = time.perf_counter() - started
    if any(prediction.status != "ok" for prediction in predictions):
        raise SystemExit(f"the model did not answer every event: {driver.alerts}")
    return len(predictions), seconds


def through_model_workers(settings, rounds, refresh, streams, step, count):
    """Like `through_the_engine`, with the streams divided among `count` engines.

    Each engine has a process and a model worker of its own, and all use one device.
    """
    ports = [free_port() for _ in range(count)]
    spawn = get_context("spawn")
    env = {f"ICSL_{name.upper()}": str(value) for name, value in settings.items()}
    with (
        TemporaryDirectory() as folder,
        redirect_stdout(None),  # of the model workers' logs
        closing(Processes(Path(folder))) as processes,
        spawn.Pool(count) as pool,
    ):
        workers = [processes.start("model-worker", "--port", port, env=env) for port in ports]
        with spawn.Manager() as manager:
            for worker in workers:
                worker.await_log("Model worker ready")
            load = rounds, refresh, streams // count, step, remote_driver, manager.Barrier(count)
            runs = [({"model_url": urls(port)}, *load) for port in ports]
            events, seconds = zip(*pool.starmap(through_the_engine, runs, 1), strict=True)
    return sum(events), max(seconds)


def device_name(device):
    name = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    return f"{name}; threads: {torch.get_num_threads()}"


def print_speeds(settings, rounds, streams, step, model_workers=()):
    events, seconds = plain_loop(settings, rounds)
    plain_rate = events / seconds

    def row(name, events, seconds):
        rate = events / seconds
        return [name, f"{events:,}", f"{seconds:.2f}", f"{rate:,.2f}", f"{rate / plain_rate:.2f}x"]

    def rows():
        yield row(f"Plain loop, every {PLAIN_BATCH}", events, seconds)
        for refresh in REFRESHES:
            timing = through_the_engine(settings, rounds, refresh, streams, step)
            yield row(f"Ours, refresh {refresh}", *timing)
        for count in model_workers:
            timing = through_model_workers(settings, rounds, max(REFRESHES), streams, step, count)
            yield row(f"Ours, refresh {max(REFRESHES)}, {count} model workers", *timing)

    title = (
        f"{device_name(settings['device'])}; precision: {settings['precision']}; "
        f"streams: {streams}, each with {step} events in a step"
    )
    print_table(title, ["", "Events", "Seconds", "Events/s", "Speed-up"], rows())


def print_preparation():
    """The host prepares every fit and every query, so this bounds the rate on any device."""
    x, y = task(CONTEXT_ROWS, seed=0)
    ensemble = Ensemble(columns_per_cell=2)
    refresh = max(REFRESHES)

    def seconds(call):
        return median(repeat(call, number=1, repeat=31))

    fit = seconds(lambda: ensemble.fit(Table(x, y, [])))

    def row(events):
        call = seconds(lambda: ensemble.cells(x[:events]))
        bound = refresh / (fit + call * refresh / events)
        return [str(events), f"{1000 * fit:.1f}", f"{1000 * call:.2f}", f"{bound:,.0f}"]

    header = ["Events in a call", "A fit, ms", "A call, ms", f"Most events/s at refresh {refresh}"]
    print_table("Preprocessing on the host", header, map(row, (PLAIN_BATCH, refresh)))


def main(arguments=None):
    parser = ArgumentParser(description=__doc__)
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--checkpoint", type=Path)
    weights.add_argument("--hollow", action="store_true", help="weights with next to no arithmetic")
    parser.add_argument("--device", default=Settings().device)
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    parser.add_argument("--streams", type=int, help="1 on a CPU, 32 on a GPU")
    parser.add_argument("--step", type=int, default=PLAIN_BATCH, help="a stream's events in a step")
    parser.add_argument("--rounds", type=int, help="fits of a stream: 3 on a CPU, 20 on a GPU")
    parser.add_argument("--model-workers", nargs="+", type=int, default=[], metavar="COUNT")
    options = parser.parse_args(arguments)
    device = choose_device(options.device)
    streams, rounds = (1, 3) if device == "cpu" else (32, 20)
    with TemporaryDirectory() as folder:
        checkpoint = options.checkpoint or save_random_checkpoint(
            Path(folder) / "random.ckpt", **(HOLLOW if options.hollow else {})
        )
        settings = {"checkpoint": checkpoint, "device": device, "precision": options.precision}
        load = options.rounds or rounds, options.streams or streams, options.step
        print_speeds(settings, *load, options.model_workers)
    print_preparation()


if __name__ == "__main__":
    main()
