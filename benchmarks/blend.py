"""Compares the blend with the built-in model, using stand-ins for a pretrained network."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.learners import READOUTS_ALONE, SCORE_FROM
from benchmarks.tables import percent, print_table
from harness.checkpoint import save_random_checkpoint
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.models.factory import model_factory
from icsl_stream.models.networks.registry import load_runner
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings

ROWS = 5000
DELAYS = (0, 100)
STREAMS = ["elec", "noaa", "posture_shuffled", "cover", "rialto_mixed"]


@dataclass
class Forest:
    trees: ExtraTreesClassifier
    size_bytes: int = 1 << 20


class Forests:
    """Extra trees behind the network protocol, as a stand-in that does learn something."""

    max_classes = 10
    max_features = 500
    device = "cpu"
    cache_bytes = 1 << 30

    def fit(self, tables):
        made = (ExtraTreesClassifier(min_samples_leaf=2, random_state=0) for _ in tables)
        return [Forest(trees.fit(t.x, t.y)) for trees, t in zip(made, tables, strict=True)]

    def predict(self, fitted, queries):
        return [f.trees.predict_proba(x) for f, x in zip(fitted, queries, strict=True)]


def run(folder):
    with TemporaryDirectory() as scratch:
        small = save_random_checkpoint(Path(scratch) / "small.ckpt", emsize=32, nlayers=2, nhead=2)
        noise = load_runner("tabpfn", Settings(checkpoint=small))
    forests = Runner("tabpfn", Forests())
    contenders = {
        "Built-in": ("builtin", None),
        "Blend, random weights": ("blend", noise),
        "Forest alone": ("tabpfn", forests),
        "Blend, forest": ("blend", forests),
    }

    def cell(stream, delay, name, runner):
        settings = Settings(model=name, **READOUTS_ALONE)
        rows = SampleFile(folder / f"{stream}.csv.gz", limit=ROWS)
        model = model_factory(lambda _: runner)(stream, settings)
        result = backtest(rows, settings, stream, delay, score_from=SCORE_FROM, model=model)
        assert not result.fallbacks
        return f"{percent(result.accuracy)} ({result.log_loss:.3f})"

    rows = (
        [stream, str(delay), *(cell(stream, delay, *each) for each in contenders.values())]
        for stream in STREAMS
        for delay in DELAYS
    )
    print_table("Accuracy (log loss)", ["Stream", "Delay", *contenders], rows)
