"""Creates the declared topics, and checks those that exist."""

import logging
import time
from itertools import permutations

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from icsl_stream.errors import IcslError, RetriableError
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from icsl_stream.kafka.status.lag import count_unrouted
from icsl_stream.kafka.topic_rules import (
    Problem,
    default_in_sync,
    default_replicas,
    topic_problems,
    unequal_partitions,
)

log = logging.getLogger("icsl")


def create_topics(cluster: Cluster) -> list[str]:
    """Create the missing topics, and return their names. Those that exist are left alone."""
    settings, topics, existing = cluster.settings, cluster.topics, cluster.metadata.topics
    if absent := [name for name in topics.users if name not in existing]:
        raise IcslError(topics.missing(absent))
    replicas = settings.replicas or default_replicas(len(cluster.metadata.brokers))
    in_sync = {"min.insync.replicas": default_in_sync(replicas)}
    counts = {name: declared.partitions for name, declared in topics.declared.items()}
    # The two must match, and the one that is there has what the state was shared by.
    for name, other in permutations((topics.ordered, topics.changelog)):
        if other in existing:
            counts[name] = len(existing[other].partitions)
    missing = [
        NewTopic(
            name,
            counts[name] or settings.partitions,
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


def find_problems(cluster: Cluster) -> list[Problem]:
    """The fatal ones come first. Of a user's topic, only that it exists is our business."""
    topics, existing = cluster.topics, cluster.metadata.topics
    if missing := [name for name in (*topics.declared, *topics.users) if name not in existing]:
        return [Problem(topics.missing(missing), fatal=True)]
    problems = []
    ordered, changelog = (len(existing[t].partitions) for t in (topics.ordered, topics.changelog))
    if ordered != changelog:
        problems.append(Problem(unequal_partitions(topics, ordered, changelog), fatal=True))
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in topics.declared]
    answers = cluster.admin.describe_configs(resources, request_timeout=REQUEST_TIMEOUT_S)
    brokers = len(cluster.metadata.brokers)
    for resource, answer in answers.items():
        config = {k: entry.value for k, entry in answer.result().items() if entry.value is not None}
        replicas = min(len(p.replicas) for p in existing[resource.name].partitions.values())
        problems += topic_problems(topics, resource.name, config, replicas, brokers)
    return sorted(problems, key=lambda problem: not problem.fatal)


def require_usable_topics(cluster: Cluster) -> None:
    """Raise the first fatal problem. If there is none, log the others."""
    for problem in find_problems(cluster):
        if problem.fatal:
            raise IcslError(problem.text)
        log.warning("Unsafe topic: %s", problem.text)
    cluster.topics.codecs  # noqa: B018  (refuses the registry's files, if they are bad)
    for name in cluster.topics_no_longer_read():
        if unread := count_unrouted(cluster, cluster.partitions(name)):
            log.warning("%s is no longer in the settings, and has %d unread records", name, unread)


def await_usable_topics(cluster: Cluster) -> None:
    """For a worker that is running, a fatal problem is a setback: it waits for the mending."""
    try:
        cluster.metadata = cluster.fetch_metadata()
    except IcslError as error:
        raise RetriableError(str(error)) from None
    for problem in find_problems(cluster):
        if problem.fatal:
            raise RetriableError(problem.text)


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
