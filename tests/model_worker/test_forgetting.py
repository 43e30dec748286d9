import json
import signal
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from harness.model_workers import metric, urls
from harness.processes import free_port, wait_for
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.model_worker import client, connection
from icsl_stream.model_worker.client import remote_models
from icsl_stream.model_worker.wire import MAX_STREAMS
from icsl_stream.settings import Settings
from tests.support.contexts import context_of, refreshed_and_asked

pytestmark = pytest.mark.usefixtures("registered")
CONTEXT = context_of(np.random.default_rng(0).normal(size=(20, 2)))


def model_at(*ports, stream="s"):
    settings = Settings(model="neighbours", model_url=urls(*ports))
    return remote_models(settings)(stream, settings)


def test_every_model_worker_forgets_and_one_that_is_out_of_reach_does_so_later(
    processes, monkeypatch, caplog
):
    monkeypatch.setattr(client, "RETRY_S", 0.05)
    ports = [free_port(), free_port()]
    workers = [processes.model_worker(port, "--model", "neighbours") for port in ports]

    def fill(port, stream="s"):
        refreshed_and_asked(model_at(port, stream=stream), CONTEXT)

    def contexts():
        return [metric(port, "contexts") for port in ports]

    for port in ports:
        fill(port)
    fill(ports[0], "other")
    assert contexts() == [2, 1]
    model_at(*ports).forget()  # as after a restart: it has asked nobody
    assert contexts() == [1, 0]

    for port in ports:
        fill(port)
    monkeypatch.setattr(connection, "FORGET_TIMEOUT_S", 0.5)
    workers[0].send_signal(signal.SIGSTOP)
    model_at(*ports).forget()
    wait_for(lambda: metric(ports[1], "contexts") == 0)
    assert f"yet to forget erased rows: no model worker answers at 127.0.0.1:{ports[0]}" in (
        caplog.text
    )
    workers[0].send_signal(signal.SIGCONT)
    wait_for(lambda: contexts() == [1, 0])


def test_streams_pile_up_during_an_outage_and_are_all_forgotten_after_it(monkeypatch, caplog):
    monkeypatch.setattr(client, "RETRY_S", 0.01)
    is_back = Event()
    requests = []

    def forget(streams):
        if not is_back.is_set():
            raise ModelUnavailableError("down")
        requests.append(streams)

    owed = client.ForgetQueue(SimpleNamespace(forget=forget))
    streams = set(map(str, range(600)))
    for stream in streams:
        owed.add(stream)
        owed.wait()
    is_back.set()
    wait_for(lambda: set().union(*requests) == streams)
    assert max(map(len, requests)) == MAX_STREAMS
    assert len(caplog.records) == 1


def test_a_context_that_is_not_used_leaves_and_comes_back_when_it_is(processes):
    port = free_port()
    env = {"ICSL_MODEL_CACHE_IDLE": "1s", "ICSL_LOG_FORMAT": "json"}
    worker = processes.model_worker(port, "--model", "neighbours", env=env)
    model = model_at(port)
    before = refreshed_and_asked(model, CONTEXT)
    wait_for(lambda: metric(port, "cache_bytes") == 0)
    assert refreshed_and_asked(model, CONTEXT) == pytest.approx(before)
    assert metric(port, "fits_total") == 2
    assert json.loads(worker.log)["message"].startswith("Model worker ready")
