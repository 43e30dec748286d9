"""Our accuracy beside a published one: python -m benchmarks.paper STREAMS_DIR

The figures are those of Lourenço, Gama, Xing and Marreiros, "In-context Learning of Evolving Data
Streams with Tabular Foundational Models". This command runs their algorithm, in which every label
costs a fit, so whole streams need a GPU. Our weights are TabPFN v2, and theirs are v1.
"""

from argparse import ArgumentParser
from pathlib import Path

from benchmarks.learners import ours
from benchmarks.tables import percent, print_table
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.settings import checked_settings

# Their accuracy with TabPFN on each whole stream, in percent.
PAPER = {"noaa": "81.45", "elec": "91.70", "rialto": "80.23", "poker": "97.55"}


def run_builtin(folder):
    """The built-in model on the same streams, for `python -m benchmarks --only whole`."""

    def row(name):
        result = ours(SampleFile(folder / f"{name}.csv.gz"), 0)
        return [name, f"{result.events:,}", percent(result.accuracy), PAPER[name]]

    print_table(
        "Whole streams, delay 0", ["Stream", "Rows", "Ours", "Lourenço et al."], map(row, PAPER)
    )


def refuse_fallbacks(result):
    if result.fallbacks:
        causes = [alert.message for alert in result.alerts if alert.kind == "model_unavailable"]
        raise IcslError(" ".join(["No figure: some answers were fallbacks.", *causes]))


def print_accuracies(folder, names, limit, settings):
    def row(name):
        samples = SampleFile(folder / f"{name}.csv.gz", limit=limit)
        result = backtest(samples, settings, "default", on_progress=refuse_fallbacks)
        accuracy = "-" if result.accuracy is None else percent(result.accuracy)
        return [name, f"{result.events:,}", accuracy, PAPER[name]]

    title = f"TabPFN with the dual memory of Lourenço et al., refresh {settings.refresh}"
    print_table(title, ["Stream", "Rows", "Ours", "Lourenço et al., all rows"], map(row, names))


def main(arguments=None):
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=Path, help="the folder that holds each NAME.csv.gz")
    parser.add_argument("--checkpoint", type=Path, help="by default, the v2 weights from the hub")
    parser.add_argument("--limit", type=int, help="the rows to take from each stream")
    parser.add_argument("--refresh", type=int, default=1, help="labels between fits")
    parser.add_argument("--only", nargs="+", choices=PAPER, default=PAPER)
    options = parser.parse_args(arguments)
    chosen = {"checkpoint": options.checkpoint, "refresh": options.refresh}
    try:
        settings = checked_settings({"model": "tabpfn", "memory": "paper", **chosen})
        print_accuracies(options.streams, options.only, options.limit, settings)
    except IcslError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
