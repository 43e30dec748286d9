from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewPartitions

from harness.broker import apache_kafka
from harness.processes import error_of, free_port, icsl, wait_for
from icsl_stream.kafka.cluster import Cluster, retry_group_request
from icsl_stream.settings import Settings


def test_create_is_repeatable_and_check_finds_an_unsafe_change(deployment):
    assert deployment.icsl("topics", "create").count("created") == 11
    assert deployment.icsl("topics", "create").count("exists") == 11
    deployment.icsl("topics", "check")
    asked = ConfigResource("topic", deployment.topic("dead-letters"))
    config = deployment.admin.describe_configs([asked])[asked].result()
    assert int(config["retention.ms"].value) == 14 * 86_400_000

    deployment.configure("state-changelog", "retention.ms", 1000)
    for command in (["topics", "check"], ["worker"]):
        assert "retention.ms=1000 and needs -1" in error_of(*command, env=deployment.env)


def test_a_worker_starts_despite_warnings_and_check_fails(deployment):
    deployment.create(partitions=1)
    deployment.configure("state-changelog", "cleanup.policy", "compact,delete")
    deployment.icsl("topics", "check")
    changes = [
        ("features", "message.timestamp.type", "LogAppendTime"),
        ("labels", "cleanup.policy", "compact"),
        ("alerts", "min.insync.replicas", 2),
        ("ordered", "unclean.leader.election.enable", "true"),
        ("state-changelog", "cleanup.policy", "compact"),
    ]
    for change in changes:
        deployment.configure(*change)
    checked = icsl("topics", "check", env=deployment.env, check=False)
    assert checked.returncode == 1
    assert icsl("topics", "create", env=deployment.env).stderr == checked.stderr
    log = deployment.worker().log
    for (name, key, value), line in zip(changes, checked.stderr.splitlines(), strict=True):
        text = f"{deployment.topic(name)} has {key}={value} "
        assert line.startswith(f"icsl: warning: {text}")
        assert text in log


def test_unequal_internal_partition_counts_stop_a_worker(deployment):
    deployment.create(partitions=1)
    name = deployment.topic("ordered")
    deployment.admin.create_partitions([NewPartitions(name, 2)])[name].result()
    wait_for(lambda: len(deployment.admin.list_topics(name).topics[name].partitions) == 2)
    for command in (["topics", "check"], ["worker"]):
        assert "differ in partition count" in error_of(*command, env=deployment.env)


def test_commands_name_a_missing_topic(deployment, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n")
    for command in (
        ["worker"],
        ["status"],
        ["tail", "alerts"],
        ["topics", "check"],
        ["replay", tmp_path / "rows.csv"],
    ):
        line = error_of(*command, env=deployment.env)
        assert f"no topic {deployment.prefix}" in line
        assert "icsl topics create" in line


def test_more_replicas_than_brokers_is_refused(deployment):
    assert "cannot create" in error_of("topics", "create", "--replicas", 3, env=deployment.env)


def test_a_question_that_a_coordinator_leaves_unanswered_is_asked_again_with_more_time():
    def ask(timeout_s):
        timeouts.append(timeout_s)
        if len(timeouts) < 3:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return "answer"

    timeouts = []
    assert retry_group_request(ask, 30) == "answer"
    assert timeouts == [2, 4, 8]


@pytest.mark.usefixtures("brokers")  # skips where no Kafka can be started
def test_a_group_can_be_asked_about_while_its_coordinator_is_loading(tmp_path):
    """As it is on a new broker, and on one that has just restarted."""

    def ask(number):
        cluster = Cluster(Settings(brokers=address, prefix=f"p{number}"))
        return cluster.commits([("t", 0)])["t", 0].offset if number % 2 else len(cluster.members())

    with apache_kafka(tmp_path, free_port()) as address, ThreadPoolExecutor(16) as threads:
        Cluster(Settings(brokers=address))  # waits for the broker
        assert set(threads.map(ask, range(200))) == {0}
