"""Measures accuracy on River's generators and data sets, on which no constant was chosen."""

from itertools import islice
from statistics import fmean

from river import datasets
from river.datasets import synth

from benchmarks import learners
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.python_values import as_json_values
from icsl_stream.features.reader import flatten

ROWS = 10_000


def _drifting(before, after, width):
    return synth.ConceptDriftStream(before, after, position=ROWS // 2, width=width, seed=7)


STREAMS = {
    "SEA, abrupt": _drifting(synth.SEA(0, 0.1, seed=7), synth.SEA(2, 0.1, seed=8), 50),
    "STAGGER, abrupt": _drifting(synth.STAGGER(0, seed=7), synth.STAGGER(2, seed=8), 50),
    "Sine, gradual": _drifting(synth.Sine(0, seed=7), synth.Sine(2, seed=8), 2000),
    "Mixed, gradual": _drifting(synth.Mixed(0, seed=7), synth.Mixed(1, seed=8), 2000),
    "Waveform": synth.Waveform(seed=7, has_noise=True),
    "Bananas": datasets.Bananas(),
    "Phishing": datasets.Phishing(),
    "Shuttle": datasets.Shuttle(),
}
LEARNERS = {"Ours": learners.ours, "River ARF": learners.river_arf, "MOA ARF": learners.moa_arf}


def run():
    rows = []
    for name, stream in STREAMS.items():
        samples = [Sample(flatten(as_json_values(x)), f"c{y}") for x, y in islice(stream, ROWS)]
        rows.append((name, [learner(samples, 0).accuracy for learner in LEARNERS.values()]))
    rows.append(("mean", list(map(fmean, zip(*(row for _, row in rows), strict=True)))))
    cells = ([name, *map(percent, row)] for name, row in rows)
    print_table("Unseen streams, delay 0", ["Stream", *LEARNERS], cells)
