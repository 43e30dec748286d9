"""Events per CPU second with a trivial model: our own format, and a user's flat JSON and Avro."""

import json
from contextlib import ExitStack
from io import BytesIO
from statistics import median

import fastavro
import orjson
from confluent_kafka.admin import NewTopic

from benchmarks.service.bench import WORKER, Bench
from benchmarks.service.load import Sender, stream_rows
from benchmarks.service.trial import Trial
from benchmarks.tables import print_table
from harness.registry import Registry, framed, record

EVENTS = 50_000
ROUNDS = 3
OURS = "Our own"
FLAT = "Flat JSON"
AVRO = "Avro in"
AVRO_OUT = "Avro in and out"


class FlatSender(Sender):
    """Sends to a user's topics, with the stream, the id and the time among the features."""

    def __init__(self, brokers: str, prefix: str, registry: Registry | None) -> None:
        super().__init__(brokers, f"{prefix}.users")
        self._registry = registry
        self._schemas = {}

    def _produce(self, producer, topic: str, body: dict, stamp_ms: int) -> None:
        flat = body.pop("features", {}) | body | {"at": stamp_ms}
        value = self._avro(topic, flat) if self._registry else orjson.dumps(flat)
        while len(producer) > 50_000:
            producer.poll(0.01)
        producer.produce(topic, value, body["stream"], timestamp=stamp_ms)

    def _avro(self, topic: str, flat: dict) -> bytes:
        if topic not in self._schemas:
            kinds = {name: "string" if isinstance(v, str) else "double" for name, v in flat.items()}
            schema = record("Row", **kinds | {"at": "long"})
            schema_id = self._registry.add(topic, {"schema": json.dumps(schema)})
            self._schemas[topic] = schema_id, fastavro.parse_schema(schema)
        schema_id, schema = self._schemas[topic]
        fastavro.schemaless_writer(payload := BytesIO(), schema, flat)
        return framed(schema_id, payload.getvalue())


def start(trial: Trial, brokers: str, form: str, registry: Registry) -> None:
    prefix = trial.deployment.prefix
    settings = {"model": "majority"}
    if form != OURS:
        trial.sender = FlatSender(brokers, prefix, None if form == FLAT else registry)
        for table, name in (("events", "features"), ("labels", "labels")):
            topic = f"{prefix}.users.{name}"
            trial.cluster.admin.create_topics([NewTopic(topic, trial.partitions)])[topic].result()
            settings |= {
                f"{table}_topic": topic,
                f"{table}_stream": "stream",
                f"{table}_time": "at",
            }
    if form in (AVRO, AVRO_OUT):
        settings |= {"registry_url": registry.url}
    trial.start(WORKER, **settings, predictions_format="avro" if form == AVRO_OUT else "json")
    trial.warm_up()


def speed(trial: Trial, numbers: range) -> float:
    rows = stream_rows(trial.samples, "elec", numbers)
    return trial.events_per_cpu_second(lambda: trial.process_backlog(rows))


def run(bench: Bench) -> float:
    """Returns the speed with Avro input over that with our own format."""
    events = bench.scaled(EVENTS)
    with ExitStack() as stack:
        registry = stack.enter_context(Registry())
        trials = {
            form: stack.enter_context(bench.topics()) for form in (OURS, FLAT, AVRO, AVRO_OUT)
        }
        for form, trial in trials.items():
            start(trial, bench.brokers, form, registry)
        rounds = [
            {form: speed(trial, range(first, first + events)) for form, trial in trials.items()}
            for first in range(0, ROUNDS * events, events)
        ]
        for trial in trials.values():
            assert trial.deployment.status()["streams"]["elec"]["labels_seen"] == ROUNDS * events
    speeds = {form: median(each[form] for each in rounds) for form in trials}
    rows = [[form, f"{own:,.0f}", f"{own / speeds[OURS]:.2f}"] for form, own in speeds.items()]
    title = f"The trivial model, as the median of {ROUNDS} turns of {events:,} events"
    print_table(title, ["Format", "Events per CPU second", "Against our own"], rows)
    return speeds[AVRO] / speeds[OURS]
