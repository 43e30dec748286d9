"""Kafka, a worker and model workers."""

import pytest

from harness.checkpoint import reference_probabilities
from harness.driver import (
    Driver,
    assert_as_offline,
    command,
    prequential,
    real_stream,
    threshold_task,
)
from harness.model_workers import metric, urls
from harness.processes import free_port, icsl, wait_for
from icsl_stream.evaluation.files.sample_file import SampleFile

STREAMS = [f"s{number}" for number in range(32)]
ROWS = 120
REFRESH = 40


def test_32_streams_lose_nothing_when_one_of_two_model_workers_is_killed(
    deployment, processes, checkpoint
):
    ports = [free_port(), free_port()]
    arguments = "model-worker", "--checkpoint", checkpoint, "--device", "cpu", "--port"
    doomed, survivor = (processes.start(*arguments, port) for port in ports)
    tasks = {stream: threshold_task(ROWS, seed) for seed, stream in enumerate(STREAMS)}
    for _, labels in tasks.values():
        labels[:2] = "up", "down"  # a new class brings a refresh, so they come after 2, 42, ...
    each = [prequential(*task, stream=stream) for stream, task in tasks.items()]
    records = [record for turn in zip(*each, strict=True) for record in turn]
    later = len(records) * 5 // 6
    deployment.create().send(records[:later])
    for model_worker in (doomed, survivor):
        model_worker.await_log("Model worker ready")
    worker = deployment.worker(
        "--model", "tabpfn", "--refresh", REFRESH, "--model-url", urls(*ports)
    )

    wait_for(lambda: metric(ports[0], "fits_total") > len(STREAMS) / 2)
    doomed.kill()
    deployment.send_in_order(records[later:], worker)
    scores = deployment.settle()
    published = deployment.predictions()

    assert set(published) == {(s, id) for s in STREAMS for id in range(ROWS)}
    assert {(scores[s]["labels_seen"], scores[s]["duplicates"]) for s in STREAMS} == {(ROWS, 0)}
    assert {prediction["model"] for prediction in published.values()} == {"tabpfn"}
    assert metric(ports[1], "contexts") == len(STREAMS)
    assert metric(ports[1], "batch_streams_sum") > metric(ports[1], "batch_streams_count")
    for stream in STREAMS[::8]:
        rows, labels = tasks[stream]
        x = [list(row.values()) for row in rows]
        seen = 2 + 2 * REFRESH
        expected = reference_probabilities(
            checkpoint, x[:seen], labels[:seen], x[seen:], device="cpu"
        )
        actual = [published[stream, id]["probabilities"] for id in range(seen, ROWS)]
        assert actual == [pytest.approx(each, abs=1e-4) for each in expected]


@pytest.mark.usefixtures("registered")
def test_a_blend_gives_its_offline_answers_across_a_restart(deployment, processes, monkeypatch):
    monkeypatch.setenv("ICSL_BLEND_WITH", "neighbours")
    port = free_port()
    records = prequential(*threshold_task(1200))
    processes.model_worker(port)
    arguments = "--model", "blend", "--refresh", 100, "--model-url", urls(port)
    deployment.create()
    for disk, part in [("first", records[:1501]), ("second", records[1501:])]:
        worker = deployment.worker(*arguments, disk=disk)
        deployment.send_in_order(part, worker)
        deployment.settle()
        worker.stop()
    offline = Driver(model="blend", blend_with="neighbours", refresh=100)
    assert_as_offline(deployment.predictions(), records, offline)
    assert metric(port, "events_total") == 1199


def test_a_trained_sequence_model_gives_its_offline_answers_on_a_real_stream(
    deployment, processes, tmp_path
):
    samples = list(SampleFile(real_stream("noaa"), limit=600))
    records = prequential([each.features for each in samples], [each.label for each in samples])
    weights = tmp_path / "jamba.safetensors"
    port = free_port()
    job = "--arch", "jamba", "--size", "tiny", "--recipe", "tiny", "--steps", 10
    icsl("train", *job, "--out", weights)
    processes.model_worker(port, "--model", "sequence", "--checkpoint", weights, "--device", "cpu")
    worker = deployment.create().worker("--model", "sequence", "--model-url", urls(port))

    deployment.send_in_order(records[:801], worker)
    deployment.settle()
    deployment.icsl("memory", "forget", 399)
    assert metric(port, "contexts") == 0
    deployment.send_in_order(records[801:], worker)
    deployment.settle()

    published = deployment.predictions()
    assert {prediction["model"] for prediction in published.values()} == {"sequence"}
    records.insert(801, command("forget", ids=["399"]))
    assert_as_offline(
        published, records, Driver(model="sequence", checkpoint=weights, device="cpu")
    )
