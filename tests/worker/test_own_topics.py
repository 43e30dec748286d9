"""A company with a transactions topic and a chargebacks topic, on Apache Kafka."""

import json
import time

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from harness.deployment import Deployment
from harness.driver import assert_as_offline, event, label, prequential, threshold_task
from harness.processes import Processes, error_of, wait_for
from harness.registry import Registry, avro, framed, record
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.status.lag import read_lag
from icsl_stream.settings import checked_settings

TIME = {"type": "long", "logicalType": "timestamp-millis"}
TRANSACTION = record("Transaction", txn="long", at=TIME, a="double", b="double", c="double")
CONFIGS = {
    "txns": {"message.timestamp.type": "LogAppendTime"},
    "outcomes": {"cleanup.policy": "compact"},
    "answers": {},
}


class Company(Deployment):
    def make_topics(self):
        new = [NewTopic(self.topic(name), 2, config=own) for name, own in CONFIGS.items()]
        for answer in self.admin.create_topics(new).values():
            answer.result()
        wait_for(lambda: {each.topic for each in new} <= set(self.admin.list_topics().topics))
        self.producer = Producer(self.client | {"enable.idempotence": True})
        return self

    def use(self, **tables):
        self.tables = tables
        self.env = {name: v for name, v in self.env.items() if name.count("_") < 2 or "WEB" in name}
        for table, own in tables.items():
            self.env |= {f"ICSL_{table}_{name}".upper(): value for name, value in own.items()}

    def write(self, name, value, key="key", partition=0, **more):
        value = json.dumps(value) if isinstance(value, dict) else value
        self.producer.produce(self.topic(name), value, key, partition, **more)

    def process_backlog(self):
        assert self.producer.flush(30) == 0
        values = {"brokers": self.env["ICSL_BROKERS"], "prefix": self.prefix} | self.tables
        cluster = Cluster(checked_settings(values))
        wait_for(lambda: time.sleep(0.2) or read_lag(cluster).total == 0)

    def lines(self, *arguments):
        return [json.loads(line) for line in self.icsl(*arguments).splitlines()]

    def tail(self, *arguments):
        return self.lines("tail", *arguments, "--from-beginning", "--no-follow")

    def letters(self, *arguments):
        return self.lines("dead-letters", "list", "--json", *arguments)[0]["dead_letters"]


@pytest.fixture(scope="module")
def shared(brokers, tmp_path_factory):
    """A running deployment on Avro, which found a backlog whose timestamps are all alike."""
    folder = tmp_path_factory.mktemp("company")
    processes = Processes(folder)
    company = Company(brokers, processes, folder).make_topics()
    with Registry("icsl:hunter2") as registry:
        company.registry = registry
        company.schemas = SchemaRegistryClient(
            {"url": registry.url, "basic.auth.user.info": registry.login}
        )
        company.use(
            events={"topic": company.topic("txns"), "id": "txn", "time": "at"},
            labels={"topic": company.topic("outcomes"), "id": "key", "time": "header:at"},
            predictions={"topic": company.topic("answers"), "format": "avro"},
            registry={"url": registry.url, "username": "icsl", "password": "hunter2"},
        )
        company.write("txns", b"deleted by retention long ago")
        company.producer.flush()
        for answer in company.admin.delete_records(
            [TopicPartition(company.topic("txns"), 0, 1)]
        ).values():
            answer.result()
        first_s = int(time.time()) - 1000
        for number, (row, value) in enumerate(zip(*threshold_task(120), strict=True)):
            at_s = first_s + number
            body = avro(
                company.schemas, "txns", TRANSACTION, row | {"txn": number, "at": 1000 * at_s}
            )
            company.write("txns", body, partition=number % 2, headers={"traceparent": f"t{number}"})
            company.write("outcomes", {"label": value}, str(number), 1, headers={"at": f"{at_s}.5"})
        company.write("outcomes", None, "gone")
        company.producer.flush()
        company.before = company.tail("features", "--as-read")
        company.process = company.create(partitions=2).worker()
        company.process_backlog()
        yield company
    processes.close()


def answers(company):
    """By id. Any repeat must be the same, byte for byte."""
    read = AvroDeserializer(company.schemas)
    found = {}
    for message in company.read("answers"):
        answer = message.value(), message.headers()
        assert found.setdefault(message.key().decode(), answer) == answer
    return {key: read(value) | {"headers": headers} for key, (value, headers) in found.items()}


def test_a_backlog_is_merged_by_event_time_and_answered_in_avro(shared):
    found = answers(shared)
    assert all(found[str(n)]["headers"] == [("traceparent", f"t{n}".encode())] for n in range(120))
    published = {("default", n): found[str(n)] for n in range(120)}
    assert_as_offline(published, prequential(*threshold_task(120)))
    assert "input_lost" not in [alert["kind"] for alert in shared.read_json("alerts")]
    assert shared.read("predictions") == []
    assert shared.setting("outcomes", "cleanup.policy") == "compact"


def test_tail_decodes_and_shows_a_mapping_before_anything_is_set_up(shared):
    assert {tuple(line["features"]) for line in shared.before} == {("a", "b", "c")}
    assert {line["id"] for line in shared.tail("predictions")} >= {"0", "119"}


def test_replay_keeps_to_our_topics(shared, tmp_path):
    (tmp_path / "rows.csv").write_text("txn,at,a,label\nr1,5,1,up\n")
    before = len(shared.read("txns"))
    printed = shared.icsl("replay", tmp_path / "rows.csv", "--id-column", "txn", "--stream", "r")
    shared.process_backlog()
    assert f"predictions go to {shared.topic('answers')}" in printed
    assert [body["features"] for body in shared.read_json("features")] == [{"a": 1}]
    assert len(shared.read("txns")) == before
    assert answers(shared)["r1"]["stream"] == "r"


def test_a_registry_outage_and_a_new_partition_lose_nothing(shared):
    newer = record("Transaction", txn="long", at=TIME, d="string")
    value = avro(shared.schemas, "txns", newer, {"txn": 500, "at": 10**12, "d": "x"})
    refused = len(shared.read("dead-letters"))
    shared.registry.failure = 503, ""
    name = shared.topic("txns")
    shared.admin.create_partitions([NewPartitions(name, 3)])[name].result()
    wait_for(lambda: len(shared.producer.list_topics(name).topics[name].partitions) == 3)
    shared.write("txns", value, partition=2)
    shared.process.await_log("answers HTTP 503")
    shared.registry.failure = None
    shared.process_backlog()
    assert "500" in answers(shared)
    assert len(shared.read("dead-letters")) == refused
    assert "hunter2" not in shared.process.log


def test_a_record_of_an_unknown_schema_is_resent_once_the_registry_has_it(shared):
    value = framed(len(shared.registry.schemas) + 1, b'{"txn": 600, "at": 1700000000}')
    shared.write("txns", value, headers=[("b3", b"1"), ("baggage", None), ("", b"")])
    shared.write("txns", {"txn": 601, "at": 1_700_000_000}, headers=[(b"\xff", b"1")])
    shared.process_backlog()
    (letter,) = shared.letters()
    assert "does not have it" in letter["reason"]
    shared.registry.add("late", {"schema": "{}", "schemaType": "JSON"})
    time.sleep(1)  # for which a refusal stands
    assert shared.icsl("dead-letters", "resend", letter["offset"]) == "Resent 1 dead letter.\n"
    shared.process_backlog()
    found = answers(shared)
    assert found["600"]["headers"] == [("b3", b"1"), ("baggage", None)]
    assert found["601"]["headers"] is None


def test_a_move_to_own_topics_with_a_wrong_mapping_is_mended_by_resending(
    brokers, processes, tmp_path
):
    company = Company(brokers, processes, tmp_path).make_topics().create(partitions=2)
    events = {"topic": company.topic("txns"), "id": "txn"}
    labels = {"topic": company.topic("outcomes"), "id": "key", "label": "header:reason"}
    company.use(events={"topic": company.topic("typo")})
    for command in (["worker"], ["topics", "create"]):
        assert "never creates" in error_of(*command, env=company.env)
    assert company.topic("typo") not in company.admin.list_topics().topics

    company.use()
    old = company.worker("--model", "majority", disk="old")
    company.send([event(1, {"x": 1}), label(1, "genuine"), ("commands", b"\x1b[2J")])
    company.write("txns", {"txn": 2, "x": 2})
    company.write("txns", b"no JSON")
    company.write("outcomes", b"{}", "2", headers={"reason": "fraud"})
    company.use(events=events | {"id": "typo"}, labels=labels | {"id": "typo"})
    wrong = company.worker("--model", "majority")  # beside one with other topics
    old.stop()
    company.process_backlog()
    assert len(company.letters()) == 4
    assert "Resent 2 " in company.icsl("dead-letters", "resend", "--reason", "TYPO")
    company.process_backlog()
    assert [letter["topic"] for letter in company.letters("--reason", "typo")].count(
        events["topic"]
    ) == 1

    wrong.stop()
    company.use(events=events, labels=labels)
    company.worker("--model", "majority")
    printed = company.icsl("dead-letters", "resend", "--all")
    assert ("Resent 3 " in printed, "before: 2" in printed, "never resent: 1" in printed) == (
        True,
    ) * 3
    company.process_backlog()
    company.write("outcomes", b"{}", "2", headers={"reason": "genuine"})
    company.process_backlog()
    assert "Resent 1 " in company.icsl("dead-letters", "resend", "--all")
    company.process_backlog()
    counts = company.status()["streams"]["default"]
    assert (counts["labels_seen"], counts["corrections"], counts["duplicates"]) == (2, 1, 0)
    assert len(company.letters()) == 2
    assert [len(company.read(name)) for name in ("txns", "outcomes")] == [2, 2]
    for arguments, message in (([], "either --all"), (["99"], "offset 99"), (["3-1"], "range")):
        assert message in error_of("dead-letters", "resend", *arguments, env=company.env)
