"""FreshRows rows on their way to a model worker."""

import asyncio

import numpy as np
import pytest
from msgspec.structs import replace

from harness.checkpoint import save_random_sequence_checkpoint
from harness.driver import Driver, assert_same_answers, label, prequential, threshold_task
from harness.model_workers import metric, remote_driver, urls
from icsl_stream.messages.binary import pack
from icsl_stream.model_worker.deltas import ContextDelta
from icsl_stream.model_worker.handler import RequestHandler
from icsl_stream.model_worker.server import own_model_worker
from icsl_stream.model_worker.wire import Item, Request
from icsl_stream.models.networks.backend import ContextSnapshot
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from tests.support.networks import AppendingNeighbours

SHEET = ContextSnapshot(np.array([[1.0], [2.0]]), np.array([0, 1]), [False], ["a", "b"])
WHOLE = ContextDelta.between(None, SHEET)


@pytest.fixture
def served(tmp_path):
    """Settings that lead to a model worker, and its port."""
    checkpoint = save_random_sequence_checkpoint(tmp_path, "jamba")
    settings = Settings(model="sequence", checkpoint=checkpoint, refresh=100)
    with own_model_worker(settings, "default") as settings:
        yield settings, settings.of_stream("default").model_url[0].port


def test_a_fresh_row_is_sent_once(served):
    settings, port = served
    driver = remote_driver(urls(port), model="sequence", refresh=100)
    rows = [dict(enumerate(row)) for row in np.random.default_rng(0).random((100, 100)).tolist()]
    records = prequential(rows, "ab" * 50)
    driver.run(*records[:100])
    before = metric(port, "received_bytes_total")
    lost = metric(port, "lost_contexts_total")
    for record in records[100:]:
        driver.run(record)
    assert metric(port, "received_bytes_total") - before < 50 * 3 * 100 * 8
    assert metric(port, "lost_contexts_total") == lost
    local = Driver(model="sequence", checkpoint=settings.checkpoint, refresh=100)
    assert_same_answers(driver.predictions, local.run(*records), 1e-5)


def test_a_worker_that_repeats_what_another_has_done_gets_the_same_answers(served):
    settings, port = served
    ahead, behind = (remote_driver(urls(port), model="sequence", refresh=100) for _ in range(2))
    records = prequential(threshold_task(90)[0], "ab" * 45)
    records.insert(120, label(55, "a"))  # a correction
    ahead.run(*records[:30])
    for start in range(0, len(records), 20):
        ahead.run(*records[start + 30 : start + 50])
        behind.run(*records[start : start + 20])
    expected = Driver(model="sequence", checkpoint=settings.checkpoint, refresh=100).run(*records)
    for driver in (ahead, behind):
        assert_same_answers(driver.predictions, expected, 1e-5)


@pytest.mark.parametrize(
    "damage",
    [
        {"visible": None},
        {"visible": np.array([1])},
        {"visible": np.array([2, 1])},
        {"visible": np.array([-1, 1])},
        {"visible": np.array([1, 3])},
        {"visible": np.array([1.0, 2.0])},
        {"fresh": replace(WHOLE, class_names=["a", "b", "c"])},
        {"fresh": replace(WHOLE, x=np.ones((2, 2)), is_text=[False] * 2)},
    ],
)
def test_fresh_rows_that_make_no_sense_are_refused(damage):
    item = replace(Item("s", SHEET.version, SHEET.x, WHOLE, WHOLE, np.array([1, 2])), **damage)
    handler = RequestHandler(Runner("sequence", AppendingNeighbours()), 0)
    with pytest.raises(ValueError, match=r"visible rows|fresh rows"):
        asyncio.run(handler.respond(pack(Request("sequence", [item]))))
