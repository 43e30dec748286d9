"""The run to compare with: one worker, no faults, and the same ordered records."""

from contextlib import closing

from confluent_kafka import Producer

from tests.faults.outcome import read_outcome
from tests.faults.progress import Progress


def run_undisturbed(rig, events, labels):
    deployment = rig.deploy()
    _copy_ordered(rig, deployment)
    fleet = rig.start_fleet(deployment, 1, "undisturbed")
    with closing(Progress(deployment, rig.client)) as progress:
        progress.reach(events, labels)
    deployment.settle()
    fleet.terminate()
    return read_outcome(deployment)


def _copy_ordered(rig, target):
    producer = Producer(rig.client | {"enable.idempotence": True, "message.max.bytes": 8 << 20})
    errors = []
    prefixes = (rig.deployment.prefix.encode(), target.prefix.encode())
    for message in rig.deployment.read("ordered"):
        producer.produce(
            target.topic("ordered"),
            message.value().replace(*prefixes),  # a command is known by its topic's name
            message.key(),
            partition=message.partition(),
            timestamp=message.timestamp()[1],
            headers=message.headers() or [],
            on_delivery=lambda error, _: error and errors.append(error),
        )
        while len(producer) > 1000:
            producer.poll(0.01)
    assert (producer.flush(120), errors) == (0, []), "the harness could not copy the topic"
