"""The seeded input, and what it should lead to."""

from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple

import orjson

from tests.faults.commands import Commands

BUILTIN_STREAMS = [f"builtin-{number}" for number in range(14)]
TABPFN_STREAMS = [f"tabpfn-{number}" for number in range(3)]
STREAMS = BUILTIN_STREAMS + TABPFN_STREAMS
WEIGHTS = [60, 40] + [15] * 12 + [2] * 3
CLASSES = ["low", "middle", "high"]
DRIFT_EVERY = 5000
COMMAND_EVERY = 250  # events
BAD_RECORDS = [
    ("features", b'{"stream": "builtin-0", "id": "bad-%d", "features": {"a": '),
    ("features", b'{"stream": "builtin-1", "features": {"a": %d}}'),
    ("features", b"\xff\xfe%d"),
    ("labels", b'{"stream": "builtin-2", "id": "bad-%d"}'),
    ("labels", b"[%d]"),
]


class Record(NamedTuple):
    """One input record to be sent."""

    topic: str
    key: bytes | None
    value: bytes


class Traffic:
    """Makes the input, and counts it. A stream's ids run from 0, so `events` says which exist."""

    def __init__(self, seed):
        self.events = Counter()
        self.labels = Counter()
        self.records = Counter()  # events and labels with their repeats and corrections, by stream
        self.bad = set()
        self.skipped = set()  # the input partitions on which the group has been moved forward
        self.steps = self.aborted = 0
        self._random = Random(f"{seed}/traffic")
        self._due = defaultdict(list)
        self.commands = Commands(Random(f"{seed}/commands"), self._example)

    def step(self):
        """Make one more event, and return the records that are due."""
        random = self._random
        (stream,) = random.choices(STREAMS, WEIGHTS)
        id = self.events[stream]
        self.events[stream] += 1
        features, label = self._example(id)

        # One label in twenty comes before its event.
        event_in = random.randint(1, 50) if random.random() < 0.05 else 0
        self._plan(event_in, self._record("features", stream, id, features=features), stream)
        if random.random() < 0.97:
            self.labels[stream] += 1
            label_in = 0 if event_in else random.choice([0, 0, 5, 100, 3000])
            self._plan(label_in, self._record("labels", stream, id, label=label), stream)
            if random.random() < 0.003:
                other = random.choice([name for name in CLASSES if name != label])
                self._plan(label_in + 500, self._record("labels", stream, id, label=other), stream)
        if random.random() < 0.002:
            topic, template = random.choice(BAD_RECORDS)
            bad = Record(topic, b"bad-%d" % self.steps, template % self.steps)
            self.bad.add((bad.key, bad.value))
            self._plan(0, bad)
        if self.steps % COMMAND_EVERY == COMMAND_EVERY - 1:
            self._due[self.steps].append(Record("commands", None, self.commands.make(stream)))
        self.steps += 1
        return self._due.pop(self.steps - 1, [])

    def rest(self):
        """The records that were due after the last event."""
        return [record for step in sorted(self._due) for record in self._due.pop(step)]

    def to_abort(self):
        """An event and a label that would both show in the scores if they were read."""
        self.aborted += 1
        stream = STREAMS[self.aborted % len(STREAMS)]
        body = {"stream": stream, "id": f"aborted-{self.aborted}"}
        return [
            Record("features", None, orjson.dumps(body | {"features": {"a": 0}})),
            Record("labels", None, orjson.dumps(body | {"label": CLASSES[0]})),
        ]

    def _example(self, id):
        random = self._random
        a, b, c = (round(random.gauss(), 3) for _ in range(3))
        colour = random.choice(["red", "green", "blue", None])
        score = (-a if id // DRIFT_EVERY % 2 else a) + b / 2 + (colour == "red")
        return {"a": a, "b": b, "c": c, "colour": colour}, CLASSES[(score > 0) + (score > 1.5)]

    def _record(self, topic, stream, id, **body):
        key = self._random.choice([stream.encode(), b"%d" % id, None])
        return Record(topic, key, orjson.dumps({"stream": stream, "id": id} | body))

    def _plan(self, steps_ahead, record, stream=None):
        self._due[self.steps + steps_ahead].append(record)
        self.records[stream] += 1
        if self._random.random() < 0.01:
            self.records[stream] += 1
            self._due[self.steps + steps_ahead + self._random.randint(0, 2000)].append(record)
