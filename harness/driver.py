"""Drives the engine with no broker, and builds the records and assertions that go with it."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from harness.processes import ROOT
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.state.transaction import MemoryStore
from icsl_stream.messages.commands import decode_command
from icsl_stream.messages.inputs import Arrival, Source, Tick, decode_event, decode_label
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings


def event(id, features, at=None, **more):
    return {"id": id, "features": features, **more} | ({"at": at} if at else {})


def label(id, value, at=None, **more):
    return {"id": id, "label": value, **more} | ({"at": at} if at else {})


def command(action, at=None, stream="default", **more):
    return {"stream": stream, "request": action, "action": action, **more, "at": at or 0}


def history(rows, labels, first=0):
    """The command that imports these rows and labels."""
    past = enumerate(zip(rows, labels, strict=True), first)
    return command("import", rows=[[id, value, row] for id, (row, value) in past])


def prequential(rows, labels, first=0, **more):
    """Each event, then its label."""
    return [
        record
        for id, (row, value) in enumerate(zip(rows, labels, strict=True), first)
        for record in (event(id, row, **more), label(id, value, **more))
    ]


def threshold_task(count, seed=0):
    """Rows of three numbers, labelled by the sign of the first."""
    x = np.random.default_rng(seed).normal(size=(count, 3)).round(4).tolist()
    rows = [dict(zip("abc", row, strict=True)) for row in x]
    return rows, ["up" if row["a"] > 0 else "down" for row in rows]


def accuracy(predictions, labels):
    return np.mean([p.label == truth for p, truth in zip(predictions, labels, strict=True)])


def assert_same_answers(actual, expected, tolerance=1e-3):
    actual, expected = (
        sorted(each, key=lambda p: (p.stream, str(p.id))) for each in (actual, expected)
    )
    for a, b in zip(actual, expected, strict=True):
        assert (a.stream, a.id, a.status, a.labels_seen) == (
            b.stream,
            b.id,
            b.status,
            b.labels_seen,
        )
        assert a.probabilities == pytest.approx(b.probabilities, abs=tolerance)


def assert_as_offline(published, records, driver=None):
    """Assert that the `published` predictions are those of the engine alone on `records`."""
    for expected in (driver or Driver()).run(*records):
        actual = published.pop((expected.stream, expected.id))
        assert actual["labels_seen"] == expected.labels_seen
        assert actual["probabilities"] == pytest.approx(expected.probabilities, abs=1e-3)
    assert not published


def real_stream(name):
    path = ROOT.parent / "shared/streams" / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"the real stream {name} is not in ../shared/streams")
    return path


class Driver:
    """An engine on a store in RAM, which takes records as dictionaries and keeps all outputs.

    The records are decoded by the code that a worker uses.
    """

    def __init__(self, make_model=None, **settings):
        self.store = MemoryStore()
        self.predictions = []
        self.alerts = []
        self.dead_letters = []
        self.replies = []
        self._make_model = make_model or local_models(Settings(**settings))
        self.restart(**settings)

    def restart(self, **settings):
        """Make a new engine on the same store, as after a worker's restart."""
        self.settings = Settings(**settings)
        self.engine = Engine(self.store, self.settings, self._make_model)

    def run(self, *records):
        """Work through the records, in one step if that can be. Returns their predictions."""
        predictions = self.step(*records)
        while self.engine.held_up:
            predictions = predictions + self.step()
        return predictions

    def step(self, *records):
        step = self.engine.step(map(_decode, records))
        self.store.apply(step.changes)
        self.predictions += step.outputs.predictions
        self.alerts += step.outputs.alerts
        self.dead_letters += step.outputs.dead_letters
        self.replies += [reply.body for reply in step.outputs.replies]
        return step.outputs.predictions

    def settle(self):
        """Finish the jobs that take several steps."""
        while self.engine.has_work_due:
            self.step()

    def ask(self, action, **more):
        """Run a memory command to its end, and return its answer."""
        self.run(command(action, **more))
        self.settle()
        return self.replies[-1]

    def counts(self, stream="default"):
        return self.engine.counts()[stream]


def _decode(record):
    if isinstance(record, Tick | Arrival):
        return record
    source = Source("input", 0, 0, record.get("at", 0), None, json.dumps(record).encode())
    if "action" in record:
        return decode_command(source)
    if "label" in record:
        return decode_label(source)
    return replace(decode_event(source), explain=record.get("explain", False))
