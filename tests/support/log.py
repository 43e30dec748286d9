"""A processor on real RocksDB, with Kafka's logs as lists that can fail at any write."""

import json
from collections import defaultdict
from uuid import uuid4

from rocksdict import Options, Rdict

from icsl_stream.engine.engine import Engine
from icsl_stream.messages.binary import pack
from icsl_stream.messages.inputs import Source
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.service.envelope import fill_envelopes
from icsl_stream.service.journal import JournalledStore
from icsl_stream.service.processor import Processor
from icsl_stream.service.topics import Topics
from icsl_stream.settings import Settings

TOPICS = Topics("icsl")


class CrashError(Exception):
    pass


class Logs:
    def __init__(self):
        self.values = defaultdict(list)
        self.writes_left = None

    def send(self, messages):
        offsets = []
        for message in messages:
            offsets.append(len(self.values[message.topic]))
            self.values[message.topic].append(message.value)
            if self.writes_left is not None:
                self.writes_left -= 1
                if self.writes_left <= 0:  # the write landed, but its writer never hears so
                    self.writes_left = None
                    raise CrashError
        return offsets

    def predictions(self):
        return [json.loads(value) for value in dict.fromkeys(self.values[TOPICS.predictions])]

    def add_input(self, records, first_offset=0, topic_id="id"):
        """Route records as one envelope."""
        sources = [
            Source(TOPICS.inputs["label" in body], 0, offset, 1, None, json.dumps(body).encode())
            for offset, body in enumerate(records, first_offset)
        ]
        ids = {topic: topic + topic_id for topic in TOPICS.inputs}
        self.values[TOPICS.ordered] += map(pack, fill_envelopes(sources, ids))

    def recovered_store(self, db):
        store = JournalledStore(db)
        for offset, value in enumerate(self.values[TOPICS.changelog]):
            store.replay(offset, value)
        return store

    def start(self, db, layout="layout"):
        store = self.recovered_store(db)
        engine = Engine(store, Settings(), lambda *_: BuiltinModel())
        processor = Processor(0, store, engine, self, TOPICS, layout)
        processor.recover(committed=0)
        return processor, engine

    def run(self, processor):
        ordered = self.values[TOPICS.ordered]
        while (at := processor.next_offset) < len(ordered):
            processor.process([Source(TOPICS.ordered, 0, at, 0, None, ordered[at])])


def new_db(folder):
    return Rdict(str(folder / uuid4().hex), Options(raw_mode=True))
