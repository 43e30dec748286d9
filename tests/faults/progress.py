"""Follows the scores topic, to tell whether the workers get anywhere."""

import json
import time
from threading import Event, Thread

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.faults.traffic import STREAMS

STALL_S = 120


class StalledError(Exception):
    """The workers have made no progress for too long."""

    pass


class Progress:
    """Counts what the workers have processed, from their scores.

    Scores count each event once, whereas the predictions topic also grows by repeats.
    """

    def __init__(self, deployment, client):
        self.events = self.labels = 0
        self.moved_at = time.monotonic()
        self._consumer = Consumer(client | {"group.id": "progress", "enable.auto.commit": False})
        self._consumer.assign([TopicPartition(deployment.topic("scores"), 0, OFFSET_BEGINNING)])
        self._closed = Event()
        self._thread = Thread(target=self._follow)
        self._thread.start()

    def reach(self, events, labels=0):
        since = time.monotonic()
        while self.events < events or self.labels < labels:
            if time.monotonic() - max(since, self.moved_at) > STALL_S:
                raise StalledError(
                    f"no progress for {STALL_S} s, at {self.events:,} events and {self.labels:,} "
                    f"labels, short of {events:,.0f} and {labels:,}"
                )
            time.sleep(0.02)

    def close(self):
        self._closed.set()
        self._thread.join()
        self._consumer.close()

    def _follow(self):
        events = {}
        labels = {}
        while not self._closed.is_set():
            if (message := self._consumer.poll(0.1)) and not message.error():
                if (stream := message.key().decode()) not in STREAMS:
                    continue
                score = json.loads(message.value())
                events[stream] = max(score["events"], events.get(stream, 0))
                labels[stream] = max(
                    score["labels_seen"] - score["imported"], labels.get(stream, 0)
                )
                totals = sum(events.values()), sum(labels.values())
                if totals != (self.events, self.labels):
                    (self.events, self.labels) = totals
                    self.moved_at = time.monotonic()
