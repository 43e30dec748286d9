"""Counts error_rise alerts on errors that never change: python -m benchmarks.false_alerts"""

import numpy as np

from icsl_stream.drift.error_rise import ErrorRiseDetector

LABELS = 5_000_000

if __name__ == "__main__":
    for rate in (0.01, 0.1, 0.3, 0.5):
        detector = ErrorRiseDetector()
        errors = (np.random.default_rng(0).random(LABELS) < rate).tolist()
        alerts = sum(detector.add(wrong) is not None for wrong in errors)
        print(f"error rate {rate:.0%}: {alerts} alerts in {LABELS:,} labels")
