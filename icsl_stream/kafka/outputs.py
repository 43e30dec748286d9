"""Turns the engine's predictions, alerts, replies and dead letters into Kafka messages."""

from collections.abc import Iterator

from msgspec.json import encode

from icsl_stream.kafka.publisher import Message
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.outputs import Outputs, dead_letter_headers


def output_messages(outputs: Outputs, topics: Topics) -> Iterator[Message]:
    codecs = topics.codecs
    traced = outputs.traced
    for prediction in outputs.predictions:
        value = codecs.write_prediction(prediction)
        message = Message(topics.predictions, str(prediction.id).encode(), value)
        if traced and (event := traced.get((prediction.stream, prediction.id))):
            message.headers = codecs.passed_headers(event.headers or []) or None
        yield message
    for alert in outputs.alerts:
        yield Message(topics.alerts, (alert.stream or alert.kind).encode(), encode(alert))
    for reply in outputs.replies:
        yield Message(topics.replies, reply.request.encode(), encode(reply.body))
    for letter in outputs.dead_letters:
        source = letter.source
        assert source, "every record of the service comes from Kafka"
        headers = dead_letter_headers(source, letter.reason)
        yield Message(topics.dead_letters, source.key, source.value, headers)
