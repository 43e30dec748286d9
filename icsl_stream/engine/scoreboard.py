"""Keeps a stream's scores."""

from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.observer import Seen
from icsl_stream.engine.store import Draft


class Scoreboard:
    def __init__(self, draft: Draft, head: Head, learner: Learner) -> None:
        self._accuracy = head.counts.accuracy

    def answered(self, events: list[Seen]) -> None:
        """Scores need labels."""

    def labelled(self, labels: list[Seen]) -> None:
        for _, entry, _ in labels:
            self._accuracy.add(entry.position, entry.predicted == entry.label)

    def corrected(self, entry: Entry, old_label: int) -> None:
        self._accuracy.add(entry.position, entry.predicted == old_label, weight=-1)
        self._accuracy.add(entry.position, entry.predicted == entry.label)

    def save(self) -> None:
        """The counts are part of the head."""
