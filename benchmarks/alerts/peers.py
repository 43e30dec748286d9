"""River's drift detectors with their default settings, to compare with ours."""

from river.drift import ADWIN, PageHinkley
from river.drift.binary import DDM

FOR_ERRORS = {"ADWIN": ADWIN, "DDM": DDM, "Page-Hinkley": lambda: PageHinkley(mode="up")}
FOR_FEATURES = {"ADWIN": ADWIN, "Page-Hinkley": PageHinkley}  # DDM reads only errors


def alarms(make, values):
    """The positions among `values` at which a new detector from `make` reports a drift."""
    detector = make()
    found = []
    for at, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            found.append(at)
    return found
