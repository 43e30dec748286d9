"""Creates the declared topics, and checks those that exist."""

import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from icsl_stream.errors import IcslError
from icsl_stream.service.cluster import REQUEST_TIMEOUT_S, Cluster


def create_topics(cluster: Cluster) -> list[str]:
    """Create the missing topics, and return their names. Those that exist are left alone."""
    settings, topics, existing = cluster.settings, cluster.topics, cluster.metadata.topics
    replicas = settings.replicas or min(3, len(cluster.metadata.brokers))
    in_sync = {"min.insync.replicas": max(1, replicas - 1)}
    missing = [
        NewTopic(
            name,
            declared.partitions or settings.partitions,
            replicas,
            config={k: str(v) for k, v in (in_sync | declared.config | declared.required).items()},
        )
        for name, declared in topics.declared.items()
        if name not in existing
    ]
    if not missing:
        return []
    for name, answer in cluster.admin.create_topics(missing).items():
        try:
            answer.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise IcslError(f"cannot create {name}: {error.args[0].str()}") from None
    _await_leaders(cluster)
    return [topic.topic for topic in missing]


def find_problems(cluster: Cluster) -> list[str]:
    topics, existing = cluster.topics, cluster.metadata.topics
    if missing := [name for name in topics.declared if name not in existing]:
        return [f"there is no topic {', '.join(missing)}: run `icsl topics create`"]
    problems = []
    if len(existing[topics.ordered].partitions) != len(existing[topics.changelog].partitions):
        problems.append(f"{topics.ordered} and {topics.changelog} differ in partition count")
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in topics.declared]
    for resource, answer in cluster.admin.describe_configs(resources).items():
        config = answer.result()
        for key, wanted in topics.declared[resource.name].required.items():
            if (actual := config[key].value) != str(wanted):
                problems.append(f"{resource.name} has {key}={actual} and needs {wanted}")
    return problems


def _await_leaders(cluster: Cluster) -> None:
    """Creation is acknowledged before the brokers can serve the topics."""
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while True:
        cluster.metadata = cluster.fetch_metadata()
        try:
            cluster.end_offsets(cluster.partitions(*cluster.topics.declared))
            return
        except (IcslError, KafkaException):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
