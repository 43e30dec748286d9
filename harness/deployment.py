"""A deployment on Apache Kafka, seen from outside through plain confluent-kafka clients."""

import json
import signal
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from uuid import uuid4

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from harness.processes import icsl, wait_for
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.replay import first_timestamp
from icsl_stream.kafka.status.deployment import read_status
from icsl_stream.settings import Settings


class Deployment:
    """A set of topics under a fresh prefix, with the means to run workers and commands on it.

    Its methods take a topic's name without the prefix.
    """

    def __init__(self, brokers, processes, folder):
        self.prefix = f"test-{uuid4().hex[:8]}"
        self.client = {"bootstrap.servers": brokers}
        self.admin = AdminClient(self.client)
        self.env = {"ICSL_BROKERS": brokers, "ICSL_PREFIX": self.prefix, "ICSL_WEB_PORT": "0"}
        self._settings = Settings(brokers=brokers, prefix=self.prefix)
        self._processes = processes
        self._folder = folder

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def icsl(self, *arguments):
        return icsl(*arguments, env=self.env).stdout

    def create(self, partitions=4):
        self.icsl("topics", "create", "--partitions", partitions)
        return self

    def start(self, *arguments):
        return self._processes.start(*arguments, env=self.env)

    def worker(self, *arguments, disk="disk"):
        process = self.start("worker", "--data-dir", self._folder / disk, *arguments)
        return process.await_log("Worker ready")

    def configure(self, name, key, value):
        entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", self.topic(name), incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        wait_for(lambda: self.setting(name, key) == str(value))

    @contextmanager
    def refusing(self, name):
        """Within the block, the topic refuses every write."""
        usual = self.setting(name, "max.message.bytes")
        self.configure(name, "max.message.bytes", 1)
        yield
        self.configure(name, "max.message.bytes", usual)

    def make_topic(self, name, partitions=1, **config):
        """Create a topic, with retries: under ZooKeeper that fails just after a deletion."""
        topic = self.topic(name)
        new = [NewTopic(topic, partitions, config=config)]
        wait_for(lambda: not self.admin.create_topics(new)[topic].exception())
        wait_for(lambda: topic in self.admin.list_topics(timeout=30).topics)

    def delete_topics(self, *names):
        topics = list(map(self.topic, names))
        for answer in self.admin.delete_topics(topics).values():
            answer.result()
        wait_for(lambda: self.admin.list_topics(timeout=30).topics.keys().isdisjoint(topics))

    def delete_records(self, name, before=-1):
        """Delete the records before an offset in every partition, or by default all of them."""
        topic = self.topic(name)
        numbers = self.admin.list_topics(topic, 30).topics[topic].partitions
        asked = [TopicPartition(topic, number, before) for number in numbers]
        for answer in self.admin.delete_records(asked).values():
            answer.result()

    def delete_group(self, name="workers"):
        """Delete a consumer group, as a long stop also does. Its workers must have stopped."""
        group = self.topic(name)
        # A consumer waits for the group's coordinator, which the admin client cannot do.
        with self._group_client(group) as consumer:
            consumer.committed([TopicPartition(self.topic("ordered"), 0)], 30)
        admin = AdminClient(self.client)
        admin.delete_consumer_groups([group])[group].result()

    def move_group(self, offsets):
        """Set the group's offsets, given by (topic, partition). The workers must have stopped."""
        moved = [TopicPartition(self.topic(name), n, at) for (name, n), at in offsets.items()]
        with self._group_client(self.topic("workers")) as consumer:
            assert not any(
                each.error for each in consumer.commit(offsets=moved, asynchronous=False)
            )

    def _group_client(self, group):
        return closing(Consumer(self.client | {"group.id": group, "enable.auto.commit": False}))

    def setting(self, name, key):
        asked = ConfigResource("topic", self.topic(name))
        return self.admin.describe_configs([asked])[asked].result()[key].value

    def send(self, bodies, first_ms=None, **config):
        """Produce records: dictionaries to the topic they belong in, or (topic, bytes) pairs."""
        producer = Producer(self.client | config)
        failures = []
        first_ms = first_ms or int(1000 * time.time()) - len(bodies)
        for number, body in enumerate(bodies):
            key = None
            if isinstance(body, dict):
                key = body.get("stream")
                body = "labels" if "label" in body else "features", json.dumps(body)
            producer.produce(
                self.topic(body[0]),
                body[1],
                key,
                timestamp=first_ms + number,
                on_delivery=lambda error, _: error and failures.append(error),
            )
        assert producer.flush(60) == 0
        assert not failures

    def send_in_order(self, bodies, worker):
        """Like `send`, for a test that needs a running worker to take them in exactly this order.

        Kafka keeps no order between topics, and on a busy machine one topic's batch can land after
        the router has passed on the other's. So the worker is paused until all have landed, and
        they are dated as a bulk load, for which it asks the broker where each partition ends.
        """
        worker.send_signal(signal.SIGSTOP)
        self.send(bodies, first_timestamp(len(bodies)))
        worker.send_signal(signal.SIGCONT)

    def read(self, name):
        """All that is in the topic now."""
        topic = self.topic(name)
        consumer = Consumer(self.client | {"group.id": "test", "enable.partition.eof": True})
        unfinished = set(consumer.list_topics(topic, 10).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        messages = []
        while unfinished:
            for message in consumer.consume(10_000, 0.05):
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    messages.append(message)
        consumer.close()
        return messages

    def read_json(self, name):
        """The values in a topic, parsed, without tombstones."""
        return [json.loads(message.value()) for message in self.read(name) if message.value()]

    def alerts(self, kind):
        return [alert for alert in self.read_json("alerts") if alert["kind"] == kind]

    def losses(self):
        """What `input_lost` has named: the topic without its prefix, and two offsets."""
        figures = [alert["figures"] for alert in self.alerts("input_lost")]
        return {
            (own["topic"].removeprefix(self.topic("")), own["first_offset"], own["last_offset"])
            for own in figures
        }

    def await_routed(self, text):
        wait_for(lambda: any(text in message.value() for message in self.read("ordered")))

    def predictions(self):
        """The predictions by (stream, id). Any repeat must be the same, byte for byte."""
        found = defaultdict(set)
        for message in self.read("predictions"):
            body = json.loads(message.value())
            assert message.key().decode() == str(body["id"])
            found[body["stream"], body["id"]].add(message.value())
        assert all(len(versions) == 1 for versions in found.values())
        return {key: json.loads(versions.pop()) for key, versions in found.items()}

    def status(self):
        return read_status(Cluster(self._settings))

    def labels_seen(self):
        return sum(score["labels_seen"] for score in self.status()["streams"].values())

    def settle(self):
        """Wait until all input has been worked through, and return the streams' scores."""
        return wait_for(lambda: (found := self.status())["lag"] == 0 and found)["streams"]
