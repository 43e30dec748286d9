import signal
import socket
from itertools import count

import numpy as np
import pytest

from harness.driver import Driver, assert_same_answers, event, prequential, threshold_task
from harness.model_workers import metric, remote_driver, urls
from harness.processes import free_port, wait_for
from icsl_stream.model_worker import connection

pytestmark = pytest.mark.usefixtures("registered")
ROW = {"a": 2, "b": 0, "c": 0}


def test_answers_equal_local_ones_and_survive_the_workers_death(processes, monkeypatch):
    monkeypatch.setattr(connection, "MIN_BACKOFF_S", 0)
    port = free_port()
    records = prequential(*threshold_task(110))
    worker = processes.model_worker(port, "--model", "neighbours")
    driver = remote_driver(urls(port), model_timeout="1h")
    local = Driver(model="neighbours")
    assert_same_answers(driver.run(*records), local.run(*records), tolerance=0)

    worker.kill()
    worker.wait()
    (during,) = driver.run(event("during", ROW))
    assert (during.status, during.model, during.label) == ("fallback", "builtin", "up")
    assert [alert.kind for alert in driver.alerts] == ["model_unavailable"]

    worker = processes.model_worker(port, "--model", "neighbours")
    assert_same_answers(driver.run(event("after", ROW)), local.run(event("after", ROW)), 0)

    monkeypatch.setattr(connection, "HEALTH_TIMEOUT_S", 0.5)
    worker.send_signal(signal.SIGSTOP)
    assert driver.run(event("frozen", ROW))[0].status == "fallback"  # long before model_timeout
    worker.send_signal(signal.SIGCONT)
    ids = count(1000)
    wait_for(lambda: driver.run(event(next(ids), ROW))[0].status == "ok")

    other = remote_driver(urls(port), model="tabicl")
    other.run(*records[:20])
    assert "it serves neighbours, not 'tabicl'" in other.alerts[0].message
    worker.stop()


def test_only_changes_are_sent_and_a_restarted_worker_sends_none(processes):
    port = free_port()
    (_, labels) = threshold_task(1050)
    processes.model_worker(port, "--model", "neighbours")
    rows = [dict(enumerate(row)) for row in np.random.default_rng(0).random((1050, 50)).tolist()]
    records = prequential(rows, labels)
    driver = remote_driver(urls(port), refresh=10)
    driver.run(*records[:2000:2], *records[1:2000:2], event("first", rows[0]))
    whole = metric(port, "received_bytes_total")
    assert whole > 990 * 50 * 8

    driver.run(*records[2000:], event("last", rows[0]))
    assert metric(port, "fits_total") == 6
    driver.restart(**vars(driver.settings))
    assert driver.run(event("restarted", rows[0]))[0].status == "ok"
    assert metric(port, "received_bytes_total") - whole < whole / 5
    assert (metric(port, "fits_total"), metric(port, "lost_contexts_total")) == (6, 1)


def test_streams_are_shared_out_and_only_those_of_a_lost_worker_move(processes):
    ports = [free_port() for _ in range(3)]
    streams = [f"s{number}" for number in range(60)]
    workers = [processes.model_worker(port, "--model", "neighbours") for port in ports]
    records = prequential(*threshold_task(110))
    driver = remote_driver(urls(*ports))
    driver.run(*(r | {"stream": s} for s in streams for r in records[::2] + records[1::2]))

    def ask(driver, id):
        asked = driver.run(*(event(id, ROW, stream=stream) for stream in streams))
        assert [p.status for p in asked] == ["ok"] * len(streams)

    ask(driver, "first")
    shares = [metric(port, "contexts") for port in ports]
    assert sum(shares) == len(streams)
    assert min(shares) >= 5
    assert [metric(port, "batch_streams_count") for port in ports] == [1] * 3

    workers[0].kill()
    workers[0].wait()
    reordered = remote_driver(urls(*reversed(ports)))
    reordered.store = driver.store
    reordered.restart(**vars(reordered.settings))
    ask(reordered, "second")
    assert sum(metric(port, "fits_total") for port in ports[1:]) == len(streams)
    assert not reordered.alerts


def test_a_worker_that_hangs_is_asked_once_and_then_left_alone():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        driver = remote_driver(urls(silent.getsockname()[1]), model_timeout="200ms")
        last = driver.run(*prequential(*threshold_task(20)))[-1]
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert last.status == "fallback"
    assert "Timeout" in driver.alerts[0].message
