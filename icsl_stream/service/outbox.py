"""The engine's outputs as Kafka messages."""

from collections.abc import Iterator

from msgspec.json import encode

from icsl_stream.messages.outputs import Outputs
from icsl_stream.service.publisher import Message
from icsl_stream.service.topics import Topics


def output_messages(outputs: Outputs, topics: Topics) -> Iterator[Message]:
    for prediction in outputs.predictions:
        yield Message(topics.predictions, str(prediction.id).encode(), encode(prediction))
    for alert in outputs.alerts:
        yield Message(topics.alerts, (alert.stream or alert.kind).encode(), encode(alert))
    for reply in outputs.replies:
        yield Message(topics.replies, reply.request.encode(), encode(reply.body))
    for letter in outputs.dead_letters:
        source = letter.source
        assert source, "every record of the service comes from Kafka"
        headers = {
            "source_topic": source.topic,
            "source_partition": str(source.partition),
            "source_offset": str(source.offset),
            "reason": letter.reason,
        }
        yield Message(topics.dead_letters, source.key, source.value, headers)
