import signal
import socket
from itertools import count

import pytest
import urllib3

from icsl_stream.models.factory import model_factory
from icsl_stream.serving import client
from icsl_stream.serving.client import ModelClient
from icsl_stream.settings import Settings
from tests.support.driver import Driver, assert_same_answers, event, prequential, threshold_task
from tests.support.processes import free_port, wait_for


def remote_driver(port, **settings):
    backend = ModelClient(Settings(model_url=f"http://127.0.0.1:{port}", **settings))
    return Driver(model_factory(lambda: backend), model="tabpfn")


def test_answers_equal_local_ones_and_survive_the_workers_death(processes, checkpoint, monkeypatch):
    monkeypatch.setattr(client, "SHORTEST_REST_S", 0)
    port, records = free_port(), prequential(*threshold_task(110))
    worker, driver = (
        processes.model_worker(checkpoint, port),
        remote_driver(port, model_timeout="1h"),
    )
    local = Driver(model="tabpfn", checkpoint=checkpoint)
    assert_same_answers(driver.run(*records), local.run(*records), tolerance=1e-5)
    assert (
        urllib3.request("POST", f"http://127.0.0.1:{port}/v1/predict", body=b"junk").status == 400
    )

    row = {"a": 2, "b": 0, "c": 0}
    worker.kill()
    worker.wait()
    (during,) = driver.run(event("during", row))
    assert (during.status, during.model, during.label) == ("fallback", "builtin", "up")
    assert [alert.kind for alert in driver.alerts] == ["model_unavailable"]

    worker = processes.model_worker(checkpoint, port)
    assert_same_answers(driver.run(event("after", row)), local.run(event("after", row)), 1e-5)

    monkeypatch.setattr(client, "HEALTH_TIMEOUT_S", 0.5)
    worker.send_signal(signal.SIGSTOP)
    assert driver.run(event("frozen", row))[0].status == "fallback"  # long before model_timeout
    worker.send_signal(signal.SIGCONT)
    ids = count(1000)
    wait_for(lambda: driver.run(event(next(ids), row))[0].status == "ok")
    worker.stop()


def test_a_worker_that_hangs_is_asked_once_and_then_left_alone():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        driver = remote_driver(silent.getsockname()[1], model_timeout="200ms")
        last = driver.run(*prequential(*threshold_task(20)))[-1]
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert last.status == "fallback"
    assert "Timeout" in driver.alerts[0].message
