"""Counts the alerts on real streams, with predictions from the built-in model."""

from collections import Counter

import numpy as np

from benchmarks.alerts import peers
from benchmarks.suite import STREAMS
from benchmarks.tables import print_table
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.settings import Settings

ROWS = 100_000


def run(folder):
    header = ["Stream", "Events", "Alerts", "Per 2,000", "Kinds", *peers.FOR_ERRORS]
    print_table("Real streams", header, (_row(folder, stream) for stream in STREAMS))


def _row(folder, stream):
    wrong = []

    def score(predictions, truths, _):
        wrong.extend(p.label != truth for p, truth in zip(predictions, truths, strict=True))

    file = SampleFile(folder / f"{stream}.csv.gz", limit=ROWS)
    result = backtest(file, Settings(), stream, on_predictions=score)
    alerts = len(result.alerts)
    events = result.events
    kinds = Counter(alert.kind for alert in result.alerts if alert.state == "firing")
    return (
        *(stream, f"{events:,}", str(alerts), f"{2000 * alerts / events:.2f}"),
        ", ".join(f"{count} `{kind}`" for kind, count in kinds.most_common()),
        *(str(len(peers.alarms(peer, np.array(wrong)))) for peer in peers.FOR_ERRORS.values()),
    )
