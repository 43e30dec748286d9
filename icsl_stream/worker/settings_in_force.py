"""Keeps a worker from starting with settings that lose state, and alerts when workers differ.

Each batch in the changelog names the worker that wrote it, with its settings. The settings of the
worker that started last are the ones in force.
"""

import logging
from collections.abc import Collection
from threading import Event
from time import monotonic, time

from confluent_kafka import KafkaException

from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from icsl_stream.kafka.internal.shared_settings import SharedSettings
from icsl_stream.kafka.internal.summaries import Owner, Summary, read_summaries
from icsl_stream.kafka.outputs import output_messages
from icsl_stream.kafka.publisher import Publisher
from icsl_stream.messages.outputs import Alert, Outputs
from icsl_stream.worker.metrics import output_counters

MAX_NAMED = 20  # differences in one message
REPEAT_S = 15 * 60  # as the engine's alerts repeat while their cause lasts
FIRST_PAUSE_S = 0.5  # it doubles while the other worker's settings are not on record
MAX_PAUSE_S = 60

log = logging.getLogger("icsl")


def admit_worker(
    cluster: Cluster, name: str, summaries: Collection[Summary], accepts_changes: bool
) -> Owner:
    """Refuse a starting worker if its settings would lose something that those in force keep.

    Otherwise return its `Owner`, which goes into every batch that it writes.
    """
    own = SharedSettings.of(cluster.settings)
    started_ms = int(1000 * time())
    losses: list[str] = []
    owners = (summary.owner for summary in summaries if summary.owner)
    if latest := max(owners, key=lambda owner: owner.started_ms, default=None):
        started_ms = max(started_ms, latest.started_ms + 1)  # whatever the hosts' clocks say
        losses = own.losses(SharedSettings.unpack(latest.settings))
    elif summaries:
        # The first release recorded no settings, but its offsets show which topics it read.
        dropped = cluster.topics_no_longer_read()
        losses = [f"events.topic and labels.topic would no longer have {each}" for each in dropped]
    if losses and not accepts_changes:
        raise IcslError(
            f"these settings would lose something that the deployment keeps: {_listed(losses)}. "
            "Give this worker the deployment's settings, or start it with --accept-changes"
        )
    if losses:
        log.warning("Accepted changes: %s", _listed(losses))
    return Owner(name, started_ms, own.pack())


class SettingsMonitor:
    """Raises the alert `settings_differ` while this worker's settings differ from the router's.

    If all workers agree with the one that routes, they agree with each other.
    """

    def __init__(self, cluster: Cluster, own: Owner) -> None:
        self._cluster = cluster
        self._own = own
        self._alerted_settings = b""  # the other worker's, at the last alert
        self._repeat_at = 0.0

    def run(self, ended: Event) -> None:
        """Compare until the settings agree or `ended` is set. Call it in a thread of its own."""
        pause_s = FIRST_PAUSE_S
        while not ended.wait(pause_s):
            pause_s = min(2 * pause_s, MAX_PAUSE_S)
            try:
                if (other := self._routing_worker()) and not self._compare(other):
                    return
            except (IcslError, KafkaException) as error:
                log.info("Cannot compare the workers' settings yet: %s", error)

    def _routing_worker(self) -> Owner | None:
        """The other worker that routes. None until it has written a batch to partition 0."""
        summary = read_summaries(self._cluster, [0]).get(0)
        members = {member.client_id for member in self._cluster.members()}
        owner = summary.owner if summary else None
        return owner if owner and owner.name in members - {self._own.name} else None

    def _compare(self, other: Owner) -> bool:
        """Alert if the settings differ and an alert is due. Return whether they differ."""
        own = SharedSettings.unpack(self._own.settings)
        differences = own.differences(SharedSettings.unpack(other.settings))
        is_due = self._alerted_settings != other.settings or monotonic() > self._repeat_at
        if differences and is_due:
            self._publish(other, differences)
            self._alerted_settings = other.settings
            self._repeat_at = monotonic() + REPEAT_S
        return bool(differences)

    def _publish(self, other: Owner, differences: list[str]) -> None:
        message = (
            f"The worker {self._own.name} has other settings than {other.name}: "
            f"{_listed(differences)}. Unless a change is being rolled out, give all the same."
        )
        figures = {"workers": [self._own.name, other.name], "differences": differences[:MAX_NAMED]}
        log.warning(message)
        topics = self._cluster.topics
        publisher = Publisher(
            self._cluster.settings, REQUEST_TIMEOUT_S, hooks=output_counters(topics)
        )
        alert = Alert(None, "settings_differ", None, message, figures)
        publisher.send(output_messages(Outputs(alerts=[alert]), topics))


def _listed(texts: list[str]) -> str:
    more = [f"and {len(texts) - MAX_NAMED:,} more"] if len(texts) > MAX_NAMED else []
    return "; ".join(texts[:MAX_NAMED] + more)
