import asyncio
import time
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request

from harness.processes import free_port, wait_for
from icsl_stream.errors import IcslError, RetriableError
from icsl_stream.kafka.publisher import Message
from icsl_stream.kafka.topics import Topics
from icsl_stream.settings import Settings, load_settings
from icsl_stream.worker import consumer_loop
from icsl_stream.worker.consumer_loop import Assignment, ConsumerLoop
from icsl_stream.worker.web.cached import Cached
from icsl_stream.worker.web.server import known_hosts_only, probe_routes


@pytest.fixture
def clock(monkeypatch):
    hours = SimpleNamespace(passed=0)
    monkeypatch.setattr(consumer_loop, "monotonic", lambda: time.monotonic() + 3600 * hours.passed)
    return hours


@contextmanager
def running(prepare):
    """A real loop, whose broker is down."""

    class Loop(ConsumerLoop):
        work_once = checkpoint = check_topics = None

        def prepare(self, assignment, publisher):
            entered.set()
            prepare(assignment, publisher)
            raise RetriableError("the end")

    settings = Settings(brokers=f"127.0.0.1:{free_port()}")
    entered = Event()
    loop = Loop(SimpleNamespace(settings=settings, topics=Topics(settings)), (), "learning")
    assignment = Assignment([], None)
    done = loop.thread.submit(loop.run, assignment)
    try:
        assert entered.wait(30)
        yield loop
    finally:
        assignment.end()
        done.result()


def live(loop):
    async def ask():
        app = web.Application()
        app.add_routes(probe_routes(SimpleNamespace(loops=[loop]), Settings()))
        async with TestClient(TestServer(app)) as client:
            answer = await client.get("/live")
            return answer.status, await answer.json()

    return asyncio.run(ask())


def test_a_loop_that_hangs_is_not_live_and_the_log_says_where(clock, caplog):
    def hang_here(assignment, _):
        assignment.ended.wait()

    with running(hang_here) as loop:
        assert live(loop) == (200, {"status": "ok"})
        clock.passed = 1
        assert live(loop) == (503, {"status": "stuck", "duty": "learning"})
        assert "hang_here" in caplog.text
    clock.passed = 2
    assert live(loop)[0] == 200  # between assignments, nothing is expected of it


def test_a_loop_that_waits_for_a_lost_broker_stays_live(clock, monkeypatch):
    monkeypatch.setattr("icsl_stream.worker.consumer_loop.DRAIN_S", 0)
    with running(lambda _, publisher: publisher.send([Message("t", None, b"")])) as loop:
        for clock.passed in (1, 2):
            wait_for(lambda: live(loop)[0] == 200, timeout_s=20)


@pytest.mark.parametrize(
    ("reached_at", "names", "host", "is_served"),
    [
        ("127.0.0.1", (), "LOCALHOST:6066", True),
        ("::1", (), "[::1]:6066", True),
        ("127.0.0.1", (), "127.0.0.1.rebound.example", False),
        ("127.0.0.1", (), "[", False),
        ("127.0.0.1", ("Proxy.example",), "proxy.example", True),
        ("192.0.2.1", (), "worker.example", True),
        ("192.0.2.1", ("worker",), "worker:6066", True),
        ("192.0.2.1", ("worker",), "rebound.example:6066", False),
    ],
)
def test_host_names_are_checked_on_loopback_and_where_they_are_given(
    reached_at, names, host, is_served
):
    transport = SimpleNamespace(get_extra_info={"sockname": (reached_at, 6066)}.get)
    request = make_mocked_request("GET", "/", {"Host": host}, transport=transport)

    async def ask():
        try:
            return await known_hosts_only(Settings(web_names=names))(request, serve)
        except web.HTTPForbidden:
            return False

    async def serve(_):
        return True

    assert asyncio.run(ask()) is is_served


def test_a_slow_reading_is_shared_and_a_failed_one_keeps_the_last_answer():
    gate = Event()
    readings = []

    def read():
        readings.append(gate.wait())
        if len(readings) > 1:
            raise IcslError("no broker")
        return "answer"

    async def ask():
        cached = Cached(read, fresh_s=0)
        assert await asyncio.gather(*(cached.refresh(0.01) for _ in range(5))) == [False] * 5
        gate.set()
        assert await cached.refresh(30)
        assert len(readings) == 1
        while await cached.refresh(30):
            await asyncio.sleep(0.01)
        return cached.value, cached.problem

    assert asyncio.run(ask()) == ("answer", "no broker")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stuck_after", "30s"),
        ("web_names", "http://a"),
        ("log_format", "xml"),
        ("metrics_streams", -1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(IcslError, match=f"bad setting {name}"):
        load_settings(**{name: value})
