"""Whole streams, beside the paper."""

from benchmarks.learners import ours
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.files.sample_file import SampleFile

PAPER = {"noaa": "81.45", "elec": "91.70", "rialto": "80.23", "poker": "97.55"}  # its TabPFN


def run(folder):
    def row(name):
        result = ours(SampleFile(folder / f"{name}.csv.gz"), 0)
        return [name, f"{result.events:,}", percent(result.accuracy), PAPER[name]]

    print_table("Whole streams, delay 0", ["Stream", "Rows", "Ours", "The paper"], map(row, PAPER))
