"""The group's offsets expire, are deleted, or are moved by hand."""

import json
from concurrent.futures import Future

import pytest

from harness.driver import event
from icsl_stream.kafka.cluster import Commit
from icsl_stream.worker import consumer_loop
from tests.support.old_broker import hide_topic_ids


def events(ids):
    return [event(id, {"a": id}) for id in ids]


def predicted(deployment):
    return sorted(id for _, id in deployment.predictions())


@pytest.mark.parametrize("has_ids", [True, False], ids=["topic ids", "no topic ids"])
def test_without_offsets_only_unread_records_are_named_as_lost(
    deployment, has_ids, monkeypatch, tmp_path
):
    def send(ids):
        deployment.send(events(ids) + [("txns", json.dumps({"id": 100 + id})) for id in ids])

    if not has_ids:
        hide_topic_ids(deployment, monkeypatch, tmp_path)
    deployment.make_topic("txns")
    deployment.env["ICSL_EVENTS_TOPIC"] = deployment.topic("txns")
    worker = deployment.create(partitions=1).worker()
    send(range(10))
    deployment.settle()
    with deployment.refusing("state-changelog"):  # so these are safe in the ordered topic alone
        send(range(10, 20))
        deployment.await_routed(b'"id": 19')
        deployment.await_routed(b'"id": 119')
        worker.stop()
    send(range(20, 30))
    deployment.delete_records("features", before=20)
    deployment.delete_records("txns", before=23)
    deployment.delete_group()
    if not has_ids:
        deployment.delete_group("topic-ids")

    deployment.worker()
    assert deployment.settle()["default"]["duplicates"] == 0
    assert predicted(deployment) == [*range(30), *range(100, 120), *range(123, 130)]
    assert deployment.losses() == {("txns", 20, 22)}


def test_records_that_a_move_has_skipped_are_read_once_it_is_moved_back(deployment):
    def run_from(offset, ids):
        deployment.send(events(ids))
        deployment.move_group({("features", 0): offset})
        worker = deployment.worker()
        scores = deployment.settle()
        worker.stop()
        return scores["default"]

    deployment.create(partitions=1)
    run_from(5, range(10))  # before the first start, which is how to begin later
    assert deployment.losses() == set()
    run_from(20, range(10, 30))
    assert predicted(deployment) == [*range(5, 10), *range(20, 30)]
    assert deployment.losses() == {("features", 10, 19)}
    score = run_from(2, [30])
    assert predicted(deployment) == list(range(2, 31))
    assert (score["events"], score["duplicates"]) == (29, 0)
    assert deployment.losses() == {("features", 10, 19)}


def test_unchanged_offsets_are_committed_again_before_they_can_expire(monkeypatch):
    def commit(commits):
        sent.append(commits)
        (answer := Future()).set_result(True)
        return answer

    sent = []
    assignment = consumer_loop.Assignment([], commit)
    for now_s in range(121):
        monkeypatch.setattr(consumer_loop, "monotonic", lambda now_s=now_s: now_s)
        assignment.commit({("txns", 0): Commit(7, "id")})
    assert 3 <= len(sent) <= 20
