import pytest

from icsl_stream.kafka.topic_rules import topic_problems
from icsl_stream.kafka.topics import Topics
from icsl_stream.settings import Settings

TOPICS = Topics(Settings(prefix="t"))


def problems(name, changes, replicas=1, brokers=1):
    declared = TOPICS.declared[f"t.{name}"]
    config = {k: str(v) for k, v in (declared.config | declared.required | changes).items()}
    return list(topic_problems(TOPICS, f"t.{name}", config, replicas, brokers))


@pytest.mark.parametrize(
    ("brokers", "replicas", "in_sync", "expected"),
    [
        (1, 1, 1, None),
        (2, 2, 1, None),
        (3, 3, 2, None),
        (9, 3, 3, None),
        (9, 5, 2, None),
        (2, 3, 2, None),  # a broker is down
        (2, 1, 1, "factor of 1 and needs 2"),
        (9, 2, 1, "factor of 2 and needs 3"),
        (3, 3, 1, "min.insync.replicas=1 and needs 2"),
        (3, 3, 4, "min.insync.replicas=4 but a replication factor of 3"),
    ],
)
def test_replication_is_judged_by_the_size_of_the_cluster(brokers, replicas, in_sync, expected):
    found = problems("labels", {"min.insync.replicas": in_sync}, replicas, brokers)
    assert [expected in p.text and not p.fatal for p in found] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("name", "changes", "fatal"),
    [
        ("state-changelog", {"retention.bytes": 10**12}, [True]),
        ("state-changelog", {"cleanup.policy": "delete, compact"}, []),
        ("state-changelog", {"cleanup.policy": "compact"}, [False]),
        ("state-changelog", {"cleanup.policy": "compact", "retention.ms": 9}, [False, False]),
        ("state-changelog", {"cleanup.policy": "compact,delete", "retention.ms": 9}, [True]),
        ("ordered", {"cleanup.policy": "compact,delete"}, [True]),
        ("dead-letters", {"max.message.bytes": 1 << 20}, [True]),
        ("dead-letters", {"max.message.bytes": 1 << 24}, []),
        ("predictions", {"cleanup.policy": "compact,delete"}, [False]),
        ("predictions", {"message.timestamp.type": "LogAppendTime"}, []),
        ("labels", {"message.timestamp.type": "LogAppendTime"}, [False]),
        ("scores", {"cleanup.policy": "compact"}, []),
    ],
)
def test_only_what_endangers_the_state_is_fatal(name, changes, fatal):
    assert [problem.fatal for problem in problems(name, changes)] == fatal
