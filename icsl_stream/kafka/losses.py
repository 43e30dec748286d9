"""Reports input records that no worker will ever read, as `input_lost` alerts."""

import logging
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from icsl_stream.kafka.cluster import Partition
from icsl_stream.kafka.consumers import MAX_INFLATED_BYTES
from icsl_stream.kafka.outputs import output_messages
from icsl_stream.kafka.publisher import Publisher
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.outputs import Alert, Outputs

log = logging.getLogger("icsl")


class Cause(Enum):
    """Why records were lost. The name goes into the alert's figures, the value into its message."""

    DELETED = (
        "were deleted before they were read. Raise its retention, and send those events and "
        "labels again."
    )
    SKIPPED = (
        "were skipped, as the group's offsets were moved past them. To have them read, stop the "
        "workers and move the offsets back."
    )
    UNDECODABLE = (
        f"are in a batch that is damaged, or inflates past {MAX_INFLATED_BYTES >> 20} MB. Send "
        "those events and labels again, in smaller batches."
    )
    STATE_LOST = (
        "went into a state that is gone: the changelog has lost it, and this worker has no copy. "
        "Some streams know only what came after them."
    )


class Loss(NamedTuple):
    """A range of offsets of one partition that will never be processed."""

    where: Partition
    offsets: range
    cause: Cause


def report_losses(losses: Iterable[Loss], topics: Topics, publisher: Publisher) -> None:
    """Log and publish an alert for each loss that has any offsets, and wait for the broker."""
    alerts = [_alert(loss) for loss in losses if loss.offsets]
    for alert in alerts:
        log.error(alert.message)
    publisher.send(output_messages(Outputs(alerts=alerts), topics))


def _alert(loss: Loss) -> Alert:
    topic, partition = loss.where
    first = loss.offsets[0]
    last = loss.offsets[-1]
    message = f"Offsets {first} to {last} of {topic} partition {partition} {loss.cause.value}"
    figures = {
        "topic": topic,
        "partition": partition,
        "first_offset": first,
        "last_offset": last,
        "cause": loss.cause.name.lower(),
    }
    return Alert(None, "input_lost", None, message, figures)
