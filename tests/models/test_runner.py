import pytest

from harness.driver import assert_same_answers, event, prequential, threshold_task
from tests.support.networks import Neighbours, driver_of

STREAMS = [f"s{number}" for number in range(12)]
RECORDS = [
    record
    for seed, stream in enumerate(STREAMS)
    for record in prequential(*threshold_task(130, seed), stream=stream)
]


class Watched(Neighbours):
    """Runs out of memory past `room` queries in a call."""

    def __init__(self, room=10**6):
        self.room, self.batches = room, []

    def predict(self, fitted, queries):
        if sum(map(len, queries)) > self.room:
            raise MemoryError("no room")
        self.batches.append(len(fitted))
        return super().predict(fitted, queries)


@pytest.fixture(scope="module")
def one_by_one():
    driver = driver_of(Neighbours())
    for stream in STREAMS:
        driver.run(*(record for record in RECORDS if record["stream"] == stream))
    return driver.predictions


def test_the_streams_of_a_step_share_each_batch(one_by_one):
    network = Watched()
    assert_same_answers(driver_of(network).run(*RECORDS), one_by_one, tolerance=1e-6)
    assert network.batches[-5:] == [len(STREAMS)] * 5


@pytest.mark.parametrize("room", [1, 40])
def test_out_of_memory_shrinks_the_batch_and_goes_on(one_by_one, room):
    driver = driver_of(Watched(room))
    assert_same_answers(driver.run(*RECORDS), one_by_one, tolerance=1e-6)
    assert driver.runner.counts["out_of_memory"] > 0


def test_out_of_memory_gives_up_cached_contexts(one_by_one):
    class Cramped(Neighbours):
        def fit(self, tables):
            if len(driver.runner.contexts) + len(tables) > 3:
                raise MemoryError
            return super().fit(tables)

    driver = driver_of(Cramped())
    assert_same_answers(driver.run(*RECORDS), one_by_one, tolerance=1e-6)


def test_what_never_fits_in_memory_is_a_fallback():
    driver = driver_of(Watched(room=0))
    assert driver.run(*RECORDS[:40])[-1].status == "fallback"
    assert "MemoryError: no room" in driver.alerts[0].message


def test_the_cache_keeps_to_its_budget_even_during_a_fit(one_by_one):
    budget, peaks = 1_000_000, []

    class Weighed(Neighbours):
        def fit(self, tables):
            fitted = super().fit(tables)
            peaks.append(driver.runner.contexts.size_bytes + sum(f.size_bytes for f in fitted))
            return fitted

    driver = driver_of(Weighed(), budget)
    assert_same_answers(driver.run(*RECORDS), one_by_one, tolerance=1e-6)
    assert budget / 2 < max(peaks) <= budget
    assert 1 < len(driver.runner.contexts) < len(STREAMS)


@pytest.mark.parametrize(
    "fault", [lambda answer: 1 / 0, lambda answer: answer[:, :1], lambda answer: -answer]
)
def test_one_streams_failure_leaves_the_rest_of_its_batch_answered(fault):
    class Picky(Neighbours):
        def answer(self, table, x):
            return (fault if x[0, 0] == 99 else abs)(super().answer(table, x))

    driver = driver_of(Picky())
    driver.run(*RECORDS)
    asked = driver.run(*(event("q", {"a": 99 * (s == "s5")}, stream=s) for s in STREAMS))
    assert [p.stream for p in asked if p.status != "ok"] == ["s5"]
    assert [(a.stream, a.kind) for a in driver.alerts] == [("s5", "model_unavailable")]


def test_an_error_outside_the_network_is_a_fallback_too_and_is_logged_once(monkeypatch, caplog):
    driver = driver_of(Neighbours())
    monkeypatch.setattr(driver.runner, "answer", lambda _: 1 / 0)
    assert driver.run(*RECORDS[:40])[-1].status == "fallback"
    assert "ZeroDivisionError" in driver.alerts[0].message
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
