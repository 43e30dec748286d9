"""Our speed beside each peer's, in one run: python -m benchmarks.summary STREAMS_DIR"""

from argparse import ArgumentParser
from operator import truediv
from pathlib import Path
from statistics import geometric_mean

from benchmarks import operations, speed
from benchmarks.service import builtin, fairness, formats, latency, plumbing
from benchmarks.service.bench import started_bench
from benchmarks.tables import print_table


def ratio_row(work, ratios, worst=min):
    cells = [f"{geometric_mean(ratios):.2f}", f"{worst(ratios):.2f}" if len(ratios) > 1 else ""]
    return [work, *cells]


def main(folder, plot_path):
    speeds = speed.run(folder, plot_path)

    def over_peer(name):
        return list(map(truediv, speeds[name], speeds[speed.PEER]))

    faster = [
        ratio_row(
            "`StreamClassifier`, one at a time, over River ARF", over_peer(speed.ONE_AT_A_TIME)
        ),
        ratio_row("`icsl evaluate`, over River ARF", over_peer(speed.COMMAND)),
        ratio_row("The operations set, over LightGBM with features", operations.run(folder)),
    ]
    with started_bench(folder) as bench:
        latency.warm_broker(bench)
        faster += [
            ratio_row("The worker, over River ARF in Quix Streams", builtin.run(bench)),
            ratio_row(
                "The worker with the trivial model, over Quix Streams", [plumbing.run(bench)]
            ),
            ratio_row("Avro input, over our own format", [formats.run(bench)]),
        ]
        medians, p99s = zip(*latency.run(bench).values(), strict=True)
        slower = [
            ratio_row("The median, over the trivial model's", medians, max),
            ratio_row("The p99, over the trivial model's", p99s, max),
            ratio_row("Quiet streams' p99 during a burst, over that before", [fairness.run(bench)]),
        ]
    print_table("Higher is better", ["Events per CPU second", "Ratio", "Worst case"], faster)
    print_table("Lower is better", ["Latency", "Ratio", "Worst case"], slower)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "streams", type=Path, help="the folder that holds NAME.csv.gz for each stream"
    )
    parser.add_argument("--plot", type=Path, help="an SVG file for accuracy against speed")
    arguments = parser.parse_args()
    main(arguments.streams, arguments.plot)
