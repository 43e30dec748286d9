"""Sequence models beside TabPFN refitted every 10 events: python -m benchmarks.sequence.speed

The weights are random, which is enough for timing. Each label is used by the very next event.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import print_table
from benchmarks.tabpfn_speed import PLAIN_BATCH, device_name, plain_loop, through_the_engine
from harness.checkpoint import save_random_checkpoint, save_random_sequence_checkpoint
from icsl_stream.models.networks.loading import choose_device
from icsl_stream.models.networks.model import LONGEST_INTERVAL
from icsl_stream.settings import Settings

PRESETS = ["neox-5m", "mamba-6m", "jamba-5m"]


def load(text):
    streams, step = map(int, text.split("x"))
    return streams, step


def print_speeds(folder, options):
    device = choose_device(options.device)
    rounds = options.rounds or (2 if device == "cpu" else 4)
    refits = rounds if device == "cpu" else 5 * rounds
    tabpfn = {"checkpoint": options.tabpfn or save_random_checkpoint(folder / "random.ckpt")}
    tabpfn |= {"device": device, "precision": "auto"}
    events, seconds = plain_loop(tabpfn, refits)
    plain_rate = events / seconds

    def row(name, streams, step, events, seconds):
        rate = events / seconds
        return [name, str(streams), str(step), f"{rate:,.2f}", f"{rate / plain_rate:,.1f}x"]

    def rows():
        yield row("TabPFN v2, plain loop", 1, PLAIN_BATCH, events, seconds)
        timing = through_the_engine(tabpfn, refits, PLAIN_BATCH, 1, PLAIN_BATCH)
        yield row("TabPFN v2, ours", 1, PLAIN_BATCH, *timing)
        for preset in options.presets:
            shared = {"model": "sequence", "device": device}
            shared["checkpoint"] = save_random_sequence_checkpoint(folder, preset)
            for streams, step in options.loads:
                timing = through_the_engine(shared, rounds, LONGEST_INTERVAL, streams, step)
                yield row(preset, streams, step, *timing)

    header = ["", "Streams", "Events of each in a step", "Events/s", "Speed-up"]
    print_table(device_name(device), header, rows())


def main(arguments=None):
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=Settings().device)
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--tabpfn", type=Path, metavar="CHECKPOINT")
    loads = [(1, 1), (1, 10), (1, 250)]
    parser.add_argument("--loads", nargs="+", type=load, default=loads, metavar="STREAMSxSTEP")
    parser.add_argument("--rounds", type=int, help="rebuilds of a cache: 2 on a CPU, 4 on a GPU")
    with TemporaryDirectory() as folder:
        print_speeds(Path(folder), parser.parse_args(arguments))


if __name__ == "__main__":
    main()
