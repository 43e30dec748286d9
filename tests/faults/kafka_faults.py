"""The faults that strike what Kafka holds: topics, the group's offsets, and odd records."""

import time

from confluent_kafka import KafkaException, Producer

from harness.processes import icsl, wait_for
from icsl_stream.kafka.internal.envelope import MAX_VALUE_BYTES
from icsl_stream.kafka.internal.summaries import read_summaries
from icsl_stream.kafka.topics import Topics
from icsl_stream.settings import Settings
from tests.faults.outcome import STRAY_KEY
from tests.faults.progress import STALL_S
from tests.faults.rig import PARTITIONS

STRAYS = [
    b"",
    b"\xff\xfe",
    b"[1]",
    b'{"stream": "stray"}',
    b'{"stream": "builtin-0", "events": []}',
]
STRAY_TOPICS = ["scores", "alerts", "dead-letters", "replies", "ordered", "state-changelog"]
INFLATED_BYTES = 110 << 20  # more than a usual fetch can decompress


def large_batch(rig, random):
    key = b"large-%d" % random.getrandbits(32)
    value = b"x" * INFLATED_BYTES
    errors = []
    rig.traffic.bad.add((key, value[:MAX_VALUE_BYTES]))
    options = {"compression.type": "zstd", "message.max.bytes": 10**9, "enable.idempotence": True}
    producer = Producer(rig.client | options)
    topic = rig.deployment.topic(random.choice(["features", "labels"]))
    producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
    assert (producer.flush(240), errors) == (0, [None]), "the harness could not send the batch"


def stray_records(rig, random):
    """Another fault may have a topic refuse them."""
    producer = Producer(rig.client | {"allow.auto.create.topics": False})
    for name in STRAY_TOPICS:
        for partition in range(PARTITIONS if name in STRAY_TOPICS[-2:] else 1):
            producer.produce(
                rig.deployment.topic(name), random.choice(STRAYS), STRAY_KEY, partition
            )
    producer.flush(20)


def lossy_settings(rig, random):
    """A worker that joined with these would expire the waiting events, or shrink the memories."""
    flags = random.choice([("--label-wait", "1s"), ("--memory", "paper")])
    disk = rig.folder / "lossy"
    with rig.broker.lock:
        done = icsl(
            "worker", *flags, "--data-dir", disk, env=rig.deployment.env, check=False, timeout_s=90
        )
    if done.returncode != 1 or "Joining" in done.stderr:
        rig.report.fail(f"a worker with {flags} was let in: {done.stderr}")


def group_deleted(rig, random):
    """As also happens to it in a long stop."""
    with rig.group_lock:
        with rig.fleet.halted():
            rig.ask(rig.deployment.delete_group)  # which waits for killed members to time out
        _await_commits(rig)


def group_moved(rig, random):
    """Forward past some records, and back again once the workers have gone on from there."""
    names = {rig.deployment.topic(name): name for name in ("features", "labels")}
    partitions = [(topic, number) for topic in names for number in range(PARTITIONS)]

    def move(offsets):
        rig.ask(rig.deployment.move_group, {(names[t], n): at for (t, n), at in offsets.items()})

    with rig.group_lock:
        with rig.fleet.halted():
            time.sleep(1)  # for more input to come
            before = rig.ask(lambda: rig.cluster().commits(partitions))
            rig.traffic.skipped.update(partitions)
            move(rig.ask(lambda: rig.cluster().end_offsets(partitions)))
        _await_commits(rig)
        with rig.fleet.halted():
            move({at: max(0, own.offset - random.randrange(500)) for at, own in before.items()})
        _await_commits(rig)


def ordered_recreated(rig, random):
    _recreate(rig, "ordered", random)


def changelog_recreated(rig, random):
    """The state then has one copy, so no other fault may strike until it is restored."""
    wait_for(lambda: rig.ask(_owners_have_recovered, rig), STALL_S)
    _recreate(rig, "state-changelog", random)
    wait_for(lambda: rig.ask(_owners_have_recovered, rig), STALL_S)


def _recreate(rig, name, random):
    declared = Topics(Settings()).declared[f"icsl.{name}"]
    with rig.broker.lock:
        wait_for(lambda: _succeeds(rig.deployment.delete_topics, name))
        time.sleep(random.choice([0, 0, 3]))
        rig.deployment.make_topic(name, PARTITIONS, **declared.config, **declared.required)


def _succeeds(request, *arguments):
    try:
        request(*arguments)
    except KafkaException:
        return False
    return True


def _await_commits(rig):
    """Until a worker has routed from the present offsets, and committed its own."""
    inputs = [(rig.deployment.topic("features"), number) for number in range(PARTITIONS)]

    def are_the_workers():
        return all(commit.metadata for commit in rig.cluster().commits(inputs).values())

    wait_for(lambda: time.sleep(0.3) or rig.ask(are_the_workers), STALL_S)


def _owners_have_recovered(rig):
    """Whether the group is at rest, with each partition's last batch by the worker that has it."""
    cluster = rig.cluster()
    members = cluster.members()
    summaries = read_summaries(cluster, range(PARTITIONS))
    owners = {
        at.partition: member.client_id
        for member in members
        for at in member.assignment.topic_partitions
        if at.topic == cluster.topics.ordered
    }
    writers = {number: each.owner.name for number, each in summaries.items() if each.owner}
    return (
        len(members) == len(rig.fleet.workers) and len(owners) == PARTITIONS and owners == writers
    )
