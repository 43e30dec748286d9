"""A deployment of the first release, upgraded one worker at a time while input flows."""

import json
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness.driver import event, label, threshold_task
from harness.processes import ROOT, error_of, wait_for
from tests.support.streams import STREAMS, part

FIRST_RELEASE = "2e3b3a4"
LEARNED, WAITING = 150, 10  # of each stream, before the upgrade


@pytest.fixture
def first_release(tmp_path):
    """The environment in which `icsl` is that release."""
    archive, folder = tmp_path / "release.tar", tmp_path / "release"
    git = ["git", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", FIRST_RELEASE], capture_output=True).returncode:
        pytest.skip(f"the commit {FIRST_RELEASE} is not in this checkout's history")
    subprocess.run(
        [*git, "archive", "-o", archive, FIRST_RELEASE, "icsl_stream", "topics"], check=True
    )
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}  # not the working directory's code


def test_two_workers_are_upgraded_one_by_one_and_everything_is_whole(deployment, first_release):
    def await_two_workers():
        wait_for(lambda: [len(m["partitions"]) for m in deployment.status()["members"]] == [2, 2])

    def feed():
        first = 1000
        while not enough.wait(0.2):
            deployment.send(part(first, 2))
            first += 2
        return first - 1000

    def await_progress():
        before = {name: score["events"] for name, score in deployment.status()["streams"].items()}
        wait_for(
            lambda: all(s["events"] > before[n] for n, s in deployment.status()["streams"].items())
        )

    deployment.make_topic("txns")
    present = deployment.env | {"ICSL_EVENTS_TOPIC": deployment.topic("txns")}
    deployment.env = present | first_release
    assert "--accept-changes" not in deployment.icsl("worker", "--help")
    deployment.create(partitions=4)
    workers = {disk: deployment.worker(disk=disk) for disk in ("first", "second")}
    rows, labels = threshold_task(WAITING, seed=1)
    deployment.send(part(0, LEARNED))
    for stream in STREAMS:
        waiting = [event(f"waiting-{n}", row, stream=stream) for n, row in enumerate(rows)]
        deployment.send([*waiting, label("early", "up", stream=stream)])
    await_two_workers()
    before = deployment.settle()
    assert {(s["pending"], s["early_labels"]) for s in before.values()} == {(WAITING, 1)}
    export = deployment.icsl("memory", "export", "--stream", "s0").splitlines()

    assert "txns" in error_of("worker", env=present | {"ICSL_EVENTS_TOPIC": ""})

    deployment.env, enough = present, Event()
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        try:
            for disk in workers:
                workers[disk].stop()  # which requires that it has run until now, and exits with 0
                workers[disk] = deployment.worker(disk=disk)
                await_two_workers()
                await_progress()
        finally:
            enough.set()
    for stream in STREAMS:
        late = [label(f"waiting-{n}", value, stream=stream) for n, value in enumerate(labels)]
        deployment.send([*late, event("early", {"a": 2, "b": 0, "c": 0}, stream=stream)])

    count = LEARNED + feeding.result() + WAITING + 1
    names = "events", "labels_seen", "pending", "early_labels", "duplicates", "corrections"
    scores, predictions = deployment.settle(), deployment.predictions()
    for stream in STREAMS:
        assert [scores[stream][name] for name in names] == [count, count, 0, 0, 0, 0]
        assert predictions[stream, "early"]["label"] == "up"
    assert len(predictions) == count * len(STREAMS)
    upgraded = deployment.icsl("memory", "export", "--stream", "s0").splitlines()
    assert len(upgraded) == count
    for old, new in zip(map(json.loads, export), map(json.loads, upgraded), strict=False):
        assert [new[key] for key in ("id", "features", "label")] == [
            old[key] for key in ("id", "features", "label")
        ]
    assert deployment.read("dead-letters") == []
    assert deployment.alerts("input_lost") == deployment.alerts("settings_differ") == []
    assert all(worker.poll() is None for worker in workers.values())
