"""The real TabPFN architecture, with weights that have learned.

They come from `icsl train --arch tabpfn --size tiny --recipe tiny`.
"""

import numpy as np

from harness.driver import Driver, accuracy, assert_same_answers, prequential, threshold_task
from harness.model_workers import remote_driver, urls
from harness.processes import ROOT, free_port
from icsl_stream.models.builtin.gate import Gate, shipped_gate

TRAINED = ROOT / "tests/support/tabpfn-tiny.ckpt"


def test_the_model_worker_learns_a_task_and_its_opposite_from_the_context(processes):
    port, (rows, labels) = free_port(), threshold_task(160)
    processes.model_worker(port, "--model", "tabpfn", "--checkpoint", TRAINED, "--device", "cpu")
    opposite = [{"up": "down", "down": "up"}[label] for label in labels]
    opposite[0] = labels[0]  # so that the classes are met in the same order
    for truths in (labels, opposite):
        records = prequential(rows, truths)
        served = remote_driver(urls(port), model="tabpfn").run(*records)
        assert {(p.status, p.model) for p in served[100:]} == {("ok", "tabpfn")}
        assert accuracy(served[100:], truths[100:]) > 0.9
    local = Driver(model="tabpfn", checkpoint=TRAINED, device="cpu")
    assert_same_answers(served, local.run(*records))


def test_the_blend_leans_on_trained_weights_when_the_builtin_model_is_blind(monkeypatch):
    blind = Gate(*map(np.zeros_like, shipped_gate()))
    monkeypatch.setattr("icsl_stream.models.builtin.model.shipped_gate", lambda: blind)
    rows, labels = threshold_task(1200)  # trust takes about a thousand labels to earn
    alone, blend = (
        accuracy(Driver(**settings).run(*prequential(rows, labels))[1050:], labels[1050:])
        for settings in ({}, {"model": "blend", "checkpoint": TRAINED})
    )
    assert alone < 0.65
    assert blend > 0.95
