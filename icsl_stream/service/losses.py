"""Tells of records that retention deleted before they were read."""

import logging
from collections.abc import Mapping

from icsl_stream.messages.alerts import Alert
from icsl_stream.messages.outputs import Outputs
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.outbox import output_messages
from icsl_stream.service.publisher import Publisher

log = logging.getLogger("icsl")


def skip_losses(
    cluster: Cluster, publisher: Publisher, wanted: Mapping[Partition, int]
) -> dict[Partition, int]:
    """Where reading can start, once the alerts for what is gone have been published."""
    firsts = cluster.first_offsets(wanted)
    alerts = [
        _alert(at, wanted[at], first - 1) for at, first in firsts.items() if wanted[at] < first
    ]
    for alert in alerts:
        log.error(alert.message)
    publisher.send(output_messages(Outputs(alerts=alerts), cluster.topics))
    return {where: max(wanted[where], first) for where, first in firsts.items()}


def _alert(where: Partition, first: int, last: int) -> Alert:
    topic, partition = where
    message = (
        f"Offsets {first} to {last} of {topic} partition {partition} were deleted before they "
        "were read. Raise its retention, and send those events and labels again."
    )
    figures = {"topic": topic, "partition": partition, "first_offset": first, "last_offset": last}
    return Alert(None, "input_lost", None, message, figures)
