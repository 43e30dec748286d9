"""Cost against context length: python -m benchmarks.sequence.speed_plot cost.svg"""

import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.sequence.speed import PRESETS
from benchmarks.tables import print_table
from benchmarks.tabpfn_speed import COLUMNS, device_name
from harness.checkpoint import save_random_sequence_checkpoint
from harness.tables import numbers_table
from icsl_stream.models.networks.loading import choose_device
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.inference.network import CachedNetwork
from icsl_stream.settings import Settings

ROWS = [100, 300, 1000, 3000, 10_000]
STEP = 10
STEPS = 15
FITS = 3
COSTS = ["A rebuild, ms", f"{STEP} events and their labels, ms", "The cache, MB"]


def median_ms(calls):
    """The median time of the calls, without the first, which warms up."""
    ends = []
    for call in calls:
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        ends.append(time.perf_counter())
    return 1000 * median(np.diff(ends))


def costs(network, rows):
    whole, _ = numbers_table(rows + STEP * STEPS, COLUMNS, classes=2)
    table = Table(whole.x[:rows], whole.y[:rows], [])
    x = whole.x[rows:]
    y = whole.y[rows:]
    rebuild = median_ms([lambda: network.fit([table])] * (1 + FITS))
    fitted = network.fit([table])

    def step(at):
        visible = np.arange(at, at + STEP)
        tail = Tail(x[: visible[-1]], y[: visible[-1]], visible)
        return lambda: network.predict_after(fitted, [tail], [x[visible]])

    size_mb = fitted[0].size_bytes / 1e6
    return rebuild, median_ms(map(step, range(0, len(x), STEP))), size_mb


def plot(path, title, rows, of_preset):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "icsl", "font.size": 10}
    figure, panels = plt.subplots(1, len(COSTS), figsize=(9, 3.2), layout="constrained")
    for place, (panel, cost) in enumerate(zip(panels, COSTS, strict=True)):
        for (preset, own), marker in zip(of_preset.items(), "os^Dv", strict=False):
            panel.loglog(rows, [each[place] for each in own], marker=marker, label=preset)
        panel.set(title=cost, xlabel="Rows of context", ylim=(1, None))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter("")
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(arguments=None):
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("svg", type=Path, nargs="?")
    parser.add_argument("--device", default=Settings().device)
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    options = parser.parse_args(arguments)
    device = choose_device(options.device)
    of_preset = {}
    with TemporaryDirectory() as folder:
        for preset in options.presets:
            checkpoint = save_random_sequence_checkpoint(Path(folder), preset)
            network = CachedNetwork(Settings(checkpoint=checkpoint, device=device))
            of_preset[preset] = [costs(network, rows) for rows in options.rows]
    lines = (
        [preset, f"{rows:,}", *(f"{cost:,.2f}" for cost in each)]
        for preset, own in of_preset.items()
        for rows, each in zip(options.rows, own, strict=True)
    )
    print_table(device_name(device), ["", "Rows", *COSTS], lines)
    if options.svg:
        plot(options.svg, device_name(device), options.rows, of_preset)


if __name__ == "__main__":
    main()
