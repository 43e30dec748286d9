"""Reports on a partition's streams."""

from collections.abc import Iterator

from msgspec.json import encode

from icsl_stream.engine.engine import Step
from icsl_stream.scores.counts import Counts
from icsl_stream.service.publisher import Message


class Reporter:
    def __init__(self) -> None:
        self.unpublished: dict[str, Counts] = {}

    def note(self, step: Step) -> None:
        self.unpublished |= step.counts

    def take_scores(self, topic: str) -> Iterator[Message]:
        counts, self.unpublished = self.unpublished, {}
        for stream, own in counts.items():
            yield Message(topic, stream.encode(), encode({"stream": stream} | own.summary()))
