"""Records that other programs have written to our topics."""

import json

import urllib3
from confluent_kafka import Producer

from harness.processes import free_port, wait_for
from icsl_stream.scores.counts import Counts
from icsl_stream.scores.rolling import RollingScores
from tests.support.streams import assert_nothing_lost_or_doubled, part

TOPICS = ["scores", "alerts", "dead-letters", "replies", "resent", "ordered", "state-changelog"]
COUNTS_ALONE = {"stream": "s0"} | Counts(events=1).summary()
SCORE = COUNTS_ALONE | RollingScores().summary()
ALERT = {"stream": "s0", "kind": "new_class", "message": "m", "state": "firing"}
VALUES = [
    b"",
    b"\xff\xfe",
    b"[1]",
    b"7",
    b'{"stream": "\xff", "kind": "k", "message": "m"}',
    b'{"other": ' + b"[" * 5000 + b"]" * 5000 + b"}",
    *(
        json.dumps(body).encode()
        for body in (
            {"stream": "stray"},
            {"stream": 5},
            SCORE | {"stream": "stray"},
            SCORE | {"events": "many"},
            SCORE | {"late_labels": "many"},
            SCORE | {"last_event_ms": 10**18},
            SCORE | {"rolling": SCORE["rolling"] | {"classes": {"a": 1}}},
            ALERT | {"figures": {"since_ms": 10**400}},
            SCORE | {"stream": "s1", "rolling": {}},
            COUNTS_ALONE,
        )
    ),
]
HEADERS = [None, [(b"\xff", b"1")], [("history", b"\x01"), ("reason", None)]]


def write_strays(deployment):
    """In a transaction, whose markers leave holes among the offsets."""
    producer = Producer(deployment.client | {"transactional.id": deployment.prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    for name in TOPICS:
        for number, value in enumerate(VALUES):
            key = ["s0", "stray", "s1"][number % 3]
            producer.produce(deployment.topic(name), value, key, headers=HEADERS[number % 3])
    producer.commit_transaction(60)


def test_workers_commands_and_the_page_pass_over_stray_records(deployment):
    def page():
        answer = urllib3.request("GET", f"http://127.0.0.1:{port}", timeout=30)
        assert answer.status == 200
        return "s7" in answer.data.decode()

    port = free_port()
    worker = deployment.create(partitions=1).worker("--web-port", port)
    deployment.send(part(0, 20))
    before = deployment.settle()
    write_strays(deployment)
    assert json.loads(deployment.icsl("status", "--json"))["streams"] == before
    assert "s7" in deployment.icsl("status")
    wait_for(page)

    deployment.send(part(20, 20))
    assert_nothing_lost_or_doubled(deployment, 40)
    letters = deployment.icsl("dead-letters", "list", "--reason", "is internal")
    assert f"{len(VALUES)} dead letters" in letters
    worker.stop()
    write_strays(deployment)
    deployment.worker(disk="new")
    assert json.loads(deployment.icsl("memory", "show", "--stream", "s0", "--json"))["rows"] == 40
