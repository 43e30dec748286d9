"""Creates the topics that `topics/topics.toml` declares, and checks those that exist."""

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
    settings = cluster.settings
    topics = cluster.topics
    existing = cluster.metadata.topics
    if absent := [name for name in topics.users if name not in existing]:
        raise IcslError(topics.missing(absent))
    replicas = settings.replicas or default_replicas(len(cluster.metadata.brokers))
    in_sync = {"min.insync.replicas": default_in_sync(replicas)}
    counts = {name: declared.partitions for name, declared in topics.declared.items()}
    # The ordered topic and the changelog must have as many partitions as each other. If only one
    # is missing, the other shows among how many partitions the stored state is divided.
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
    """List what is wrong with the topics, the fatal problems first.

    A topic that belongs to the user only has to exist.
    """
    topics = cluster.topics
    existing = cluster.metadata.topics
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
    """Check the topics as a worker starts: raise the first fatal problem, or log the others."""
    for problem in find_problems(cluster):
        if problem.fatal:
            raise IcslError(problem.text)
        log.warning("Unsafe topic: %s", problem.text)
    cluster.topics.codecs  # noqa: B018  (refuses the registry's files, if they are bad)
    for name in cluster.topics_no_longer_read():
        if unread := count_unrouted(cluster, cluster.partitions(name)):
            log.warning("%s is no longer in the settings, and has %d unread records", name, unread)


def await_usable_topics(cluster: Cluster) -> None:
    """Check the topics for a running worker, which waits for a fatal problem to be mended.

    The problem is raised as a `RetriableError`, so that the worker tries again in place of exiting.
    """
    try:
        cluster.metadata = cluster.fetch_metadata()
    except IcslError as error:
        raise RetriableError(str(error)) from None
    for problem in find_problems(cluster):
        if problem.fatal:
            raise RetriableError(problem.text)


def _await_leaders(cluster: Cluster) -> None:
    """Wait until new topics can be read. A broker acknowledges their creation before that."""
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
