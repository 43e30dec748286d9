"""Our own topics, deleted and made anew on Apache Kafka."""

import pytest
from confluent_kafka.admin import NewPartitions

from harness.driver import event
from harness.processes import error_of, wait_for
from tests.support.old_broker import hide_topic_ids
from tests.support.streams import STREAMS, assert_nothing_lost_or_doubled, part


@pytest.mark.parametrize("has_ids", [True, False], ids=["topic ids", "no topic ids"])
def test_running_workers_outlive_their_topics(deployment, has_ids, monkeypatch, tmp_path):
    if not has_ids:
        hide_topic_ids(deployment, monkeypatch, tmp_path)
    worker = deployment.create(partitions=2).worker()
    deployment.send(part(0, 20))
    assert_nothing_lost_or_doubled(deployment, 20)

    with deployment.refusing("state-changelog"):
        deployment.send(part(20, 20))
        deployment.await_routed(b'"id": 39')
        deployment.delete_topics("ordered")
        deployment.make_topic("ordered", 2, **{"max.message.bytes": 8 << 20})
        deployment.send(part(40, 20))
    assert_nothing_lost_or_doubled(deployment, 60)

    deployment.delete_records("ordered")  # so that only the worker's files have the state
    deployment.delete_topics("state-changelog", "scores", "features")
    deployment.icsl("topics", "create", "--partitions", 2)
    deployment.send(part(60, 70))
    wait_for(lambda: deployment.labels_seen() == 130 * len(STREAMS))
    assert_nothing_lost_or_doubled(deployment, 130)

    worker.stop()
    deployment.worker(disk="new")
    deployment.send(part(130, 5))
    assert_nothing_lost_or_doubled(deployment, 135)
    assert deployment.losses() == set()


def test_the_ordered_topic_is_recreated_between_runs_and_only_deleted_input_is_lost(deployment):
    worker = deployment.create(partitions=1).worker()
    deployment.send([event(id, {"a": id}) for id in range(10)])
    deployment.settle()
    with deployment.refusing("state-changelog"):
        deployment.send([event(id, {"a": id}) for id in range(10, 30)])
        deployment.await_routed(b'"id": 29')
        worker.stop()
    deployment.delete_records("features", before=15)
    deployment.delete_topics("ordered")

    deployment.make_topic("ordered", 3, **{"max.message.bytes": 8 << 20})
    refusal = error_of("worker", env=deployment.env)
    assert f"delete {deployment.topic('ordered')}" in refusal
    deployment.delete_topics("ordered")
    deployment.icsl("topics", "create")  # with as many partitions as the changelog has
    assert deployment.status()["lag"] == 15

    worker = deployment.worker(disk="new")
    assert deployment.settle()["default"]["pending"] == 25
    assert sorted(id for _, id in deployment.predictions()) == [*range(10), *range(15, 30)]
    assert deployment.losses() == {("features", 10, 14)}

    worker.stop()
    deployment.delete_topics("state-changelog")
    deployment.create().worker(disk="empty")
    wait_for(lambda: ("features", 0, 14) in deployment.losses())


def test_a_changelog_that_is_recreated_between_runs_comes_from_disk_or_is_missed(deployment):
    def replace_changelog():
        deployment.delete_records("ordered")
        deployment.delete_topics("state-changelog")
        deployment.icsl("topics", "create")

    worker = deployment.create(partitions=2).worker()
    deployment.send(part(0, 20))
    deployment.settle()
    worker.stop()
    replace_changelog()
    worker = deployment.worker()
    deployment.send(part(20, 5))
    assert_nothing_lost_or_doubled(deployment, 25)
    assert deployment.losses() == set()

    worker.stop()
    replace_changelog()
    deployment.worker(disk="new")
    alerts = deployment.alerts("input_lost")
    assert [alert["figures"]["cause"] for alert in alerts] == ["state_lost"] * 2


def test_the_state_outlives_more_partitions_and_is_rebuilt_when_both_topics_go(deployment):
    worker = deployment.create(partitions=1).worker("--model", "majority")
    deployment.send(part(0, 5))
    deployment.settle()
    worker.stop()
    names = [deployment.topic(name) for name in ("ordered", "state-changelog")]
    for answer in deployment.admin.create_partitions([NewPartitions(n, 3) for n in names]).values():
        answer.result()
    worker = deployment.worker("--model", "majority")
    deployment.send(part(5, 5))
    assert_nothing_lost_or_doubled(deployment, 10)

    worker.stop()
    deployment.delete_topics("ordered", "state-changelog", "scores", "predictions")
    deployment.create(partitions=2).worker("--model", "majority")
    assert_nothing_lost_or_doubled(deployment, 10)
