"""Turns the engine's outputs into Kafka messages, and reports input that was lost."""

import logging
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from msgspec.json import encode

from icsl_stream.kafka.cluster import Partition
from icsl_stream.kafka.consumers import MOST_INFLATED_BYTES
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.outputs import Alert, Outputs, letter_headers


def output_messages(outputs: Outputs, topics: Topics) -> Iterator[Message]:
    codecs, traced = topics.codecs, outputs.traced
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
        headers = letter_headers(source, letter.reason)
        yield Message(topics.dead_letters, source.key, source.value, headers)


log = logging.getLogger("icsl")


class Cause(Enum):
    """The name goes into the alert's figures, and the value into its message."""

    DELETED = (
        "were deleted before they were read. Raise its retention, and send those events and "
        "labels again."
    )
    SKIPPED = (
        "were skipped, as the group's offsets were moved past them. To have them read, stop the "
        "workers and move the offsets back."
    )
    UNDECODABLE = (
        f"are in a batch that is damaged, or inflates past {MOST_INFLATED_BYTES >> 20} MB. Send "
        "those events and labels again, in smaller batches."
    )
    STATE_LOST = (
        "went into a state that is gone: the changelog has lost it, and this worker has no copy. "
        "Some streams know only what came after them."
    )


class Loss(NamedTuple):
    where: Partition
    offsets: range
    cause: Cause


def report_losses(losses: Iterable[Loss], topics: Topics, publisher: Publisher) -> None:
    """Returns once the broker has the alerts. A loss of no offsets is left out."""
    alerts = [_alert(loss) for loss in losses if loss.offsets]
    for alert in alerts:
        log.error(alert.message)
    publisher.send(output_messages(Outputs(alerts=alerts), topics))


def _alert(loss: Loss) -> Alert:
    topic, partition = loss.where
    first, last = loss.offsets[0], loss.offsets[-1]
    message = f"Offsets {first} to {last} of {topic} partition {partition} {loss.cause.value}"
    figures = {
        "topic": topic,
        "partition": partition,
        "first_offset": first,
        "last_offset": last,
        "cause": loss.cause.name.lower(),
    }
    return Alert(None, "input_lost", None, message, figures)
