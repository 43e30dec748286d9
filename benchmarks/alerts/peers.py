"""River's detectors, with their default settings."""

from river.drift import ADWIN, PageHinkley
from river.drift.binary import DDM

FOR_ERRORS = {"ADWIN": ADWIN, "DDM": DDM, "Page-Hinkley": lambda: PageHinkley(mode="up")}
FOR_FEATURES = {"ADWIN": ADWIN, "Page-Hinkley": PageHinkley}  # DDM reads only errors


def alarms(make, values):
    detector, found = make(), []
    for at, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            found.append(at)
    return found
