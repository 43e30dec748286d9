"""The monitors as each format version wrote them. Never regenerate these files."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.alerts.monitor_driver import MonitorDriver
from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.label_flow import LabelFlow
from icsl_stream.drift.new_classes import NewClasses
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.messages.binary import unpack
from tests.drift.stored_stream import CLASSES, FEATURES, STORED, stream


@pytest.fixture
def monitors():
    """It has open alerts for the unit of "amount", the loss of "score" and the error."""
    stored = (Path(__file__).parent / "formats/monitors-version-1.msgpack").read_bytes()
    kinds = tuple[dict[bytes, bytes], LabelBlock, LabelFlow, NewClasses]
    entries, block, flow, new_classes = unpack(stored, kinds)
    monitors = MonitorDriver(FEATURES, CLASSES)
    state = StreamState("s", label_block=block, label_flow=flow, new_classes=new_classes)
    monitors.resume(entries, state, STORED)
    return monitors


@pytest.mark.parametrize("restarts", [False, True])
def test_open_alerts_are_resolved_when_their_faults_end_and_the_baselines_hold(monitors, restarts):
    x, labels, wrong = stream()
    for rows in np.array_split(np.arange(STORED, len(x)), 7):
        monitors.events(x[rows])
        monitors.labels(labels[rows], wrong[rows])
        if restarts:
            monitors.restart()
    ended = {
        a.figures["episode"]: a.id for a in monitors.alerts if a.figures.get("outcome") == "ended"
    }
    assert 4000 < ended["feature_drift-1"] < 5100
    assert 7500 < ended["error_rise-1"] < 8600
    assert 8000 < ended["schema_change-1"] < 9100
    (stuck,) = [alert for alert in monitors.alerts if alert.state == "firing"]
    assert stuck.figures["episode"] == "feature_drift-2"
    assert stuck.figures["features"][0]["name"] == "calm"
    assert stuck.id < STORED + 300


def test_the_usual_shares_are_those_that_were_stored(monitors):
    (alert,) = monitors.labels(np.arange(100) % 2, np.zeros(100))
    assert alert.figures["classes"][0]["share_before"] == pytest.approx(0.1, abs=0.02)


def test_the_old_form_is_not_left_behind(monitors):
    monitors.keep_columns([2, 3])
    monitors.keep_classes([0])
    assert [alert.figures["outcome"] for alert in monitors.alerts] == ["dropped"] * 2
    stored = monitors.restart()
    assert b"amount" not in stored
    assert b"score" not in stored
