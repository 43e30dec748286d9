"""Sends the input at a steady pace, through producers that disagree."""

import time
from random import Random

from confluent_kafka import KafkaException, Producer

TICK_S = 0.2
ABORTED_SHARE = 0.3


class Feeder:
    """Sends the traffic to Kafka, through plain and transactional producers."""

    def __init__(self, deployment, client, traffic, seed):
        self.allowed = 0  # `run` waits at this many events, so that the input lasts
        self._topic = deployment.topic
        self._traffic = traffic
        self._random = Random(f"{seed}/feeder")
        self._errors = []
        client = client | {"enable.idempotence": True, "reconnect.backoff.max.ms": 500}
        self._plain = [
            Producer(client | {"partitioner": "consistent_random"}),
            Producer(client | {"partitioner": "murmur2_random", "compression.type": "lz4"}),
        ]
        self._transactional = Producer(
            client | {"transactional.id": "feeder", "transaction.timeout.ms": 300_000}
        )
        _retried(self._transactional.init_transactions)

    def run(self, events, per_second, stop):
        due = self._traffic.steps
        then = time.monotonic()
        while self._traffic.steps < events:
            if stop.wait(TICK_S):
                return
            now = time.monotonic()
            due = min(due + (now - then) * per_second, self.allowed, events)
            then = now
            steps = range(int(due) - self._traffic.steps)
            self._send([record for _ in steps for record in self._traffic.step()])
        self._send(self._traffic.rest())
        unsent = sum(producer.flush(120) for producer in self._plain)
        assert (unsent, self._errors) == (0, []), "the harness could not send its input"

    def _send(self, records):
        commands = [record for record in records if record.topic == "commands"]
        records = [record for record in records if record.topic != "commands"]
        self._produce(self._plain[0], commands, on_delivery=self._on_delivery)  # in their order
        for producer, own in zip(self._plain, (records[0::3], records[1::3]), strict=True):
            self._produce(producer, own, on_delivery=self._on_delivery)
        if records and self._random.random() < ABORTED_SHARE:
            self._transact(self._traffic.to_abort(), commit=False)
        while records[2::3] and not self._transact(records[2::3], commit=True):
            pass

    def _transact(self, records, commit):
        """Returns whether the records were committed."""
        producer = self._transactional
        producer.begin_transaction()
        try:
            self._produce(producer, records)
            producer.flush(120)  # or an abort would drop them before they reach the log
            if commit:
                _retried(producer.commit_transaction)
                return True
        except KafkaException:
            pass  # the abort raises if the producer cannot go on
        _retried(producer.abort_transaction)
        return False

    def _produce(self, producer, records, **options):
        for topic, key, value in records:
            producer.produce(self._topic(topic), value, key, **options)
        producer.poll(0)

    def _on_delivery(self, error, _):
        if error:
            self._errors.append(error)


def _retried(call, times=12):
    for left in reversed(range(times)):
        try:
            return call(10)
        except KafkaException as error:
            if not (left and error.args[0].retriable()):
                raise
    return None
