"""A processor on real RocksDB, with Kafka's logs as lists that can fail at any write."""

import json
from collections import defaultdict
from uuid import uuid4

from icsl_stream.engine.engine import Engine
from icsl_stream.kafka.internal.envelope import fill_envelopes, read_envelope, tick
from icsl_stream.kafka.internal.progress import TopicLayout
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source, stream_of
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import Settings
from icsl_stream.worker.processing.processor import Processor, run_round
from icsl_stream.worker.state.journal import Journal
from icsl_stream.worker.state.table import StateTable

TOPICS = Topics(Settings())
LAYOUT = TopicLayout("layout", 1)


class CrashError(Exception):
    pass


class Logs:
    """A stand-in for Kafka, with a list for each topic. It crashes after `writes_left` writes."""

    def __init__(self):
        self.values = defaultdict(list)
        self.first = 0  # of the changelog
        self.writes_left = None
        self.arrived_ms = 0  # when the envelopes that are read next were routed

    def send(self, messages):
        self.append(messages)

    def append(self, messages):
        offsets = []
        for message in messages:
            offsets.append(len(self.values[message.topic]))
            self.values[message.topic].append(message.value)
            if self.writes_left is not None:
                self.writes_left -= 1
                if self.writes_left <= 0:  # the write landed, but its writer never hears so
                    self.writes_left = None
                    raise CrashError
        return {0: offsets}

    def predictions(self):
        return [json.loads(value) for value in dict.fromkeys(self.values[TOPICS.predictions])]

    def add_input(self, records, first_offset=0, topic_id="id"):
        """Route records as one envelope."""
        sources = [
            Source(
                TOPICS.commands if "action" in body else TOPICS.inputs["label" in body],
                0,
                offset,
                body.get("at", 1),
                None,
                json.dumps(body).encode(),
            )
            for offset, body in enumerate(records, first_offset)
        ]
        ids = {topic: topic + topic_id for topic in TOPICS.inputs}
        named = [(stream_of(source.value), source) for source in sources]
        self.values[TOPICS.ordered] += map(pack, fill_envelopes(named, ids, TOPICS.labels))

    def add_tick(self, time_ms):
        self.values[TOPICS.ordered].append(pack(tick(time_ms)))

    def start(self, table, layout=LAYOUT, *, waits_for_trees=True, **settings):
        journal = replayed(table, self.values[TOPICS.changelog], self.first)
        engine = Engine(
            table, Settings(**settings), lambda *_: BuiltinModel(), waits_for_trees=waits_for_trees
        )
        processor = Processor(0, journal, engine, TOPICS, layout, len(self.values[TOPICS.ordered]))
        self.send(processor.last_outputs())
        return processor

    def run(self, processor, envelopes_per_round=1):
        while (
            processor.inbox.cursor.offset < len(self.values[TOPICS.ordered]) or processor.has_work
        ):
            self.run_round(processor, envelopes_per_round)
        return processor

    def run_round(self, processor, envelopes=1):
        ordered = self.values[TOPICS.ordered]
        for at in range(processor.inbox.cursor.offset, len(ordered))[:envelopes]:
            processor.receive(at, read_envelope(ordered[at]), arrived_ms=self.arrived_ms)
        run_round([processor], self)
        self.first = processor.journal.position.snapshots.base


def new_table(folder):
    return StateTable(folder / uuid4().hex)


def replayed(table, log, first=0):
    journal = Journal(table)
    journal.rewind(first, len(log))
    for offset in range(first, len(log)):
        journal.replay(offset, log[offset])
    journal.finish_replay(first, len(log))
    return journal
