"""Holds workers to the settings that their deployment runs with.

Each batch in the changelog names the worker that wrote it, with its settings. Those of the worker
that started last are in force.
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

MOST_NAMED = 20  # differences in one message
REPEAT_S = 15 * 60  # as the engine's alerts repeat while their cause lasts
FIRST_PAUSE_S = 0.5  # it doubles while the other worker's settings are not on record
LONGEST_PAUSE_S = 60

log = logging.getLogger("icsl")


def admit(
    cluster: Cluster, name: str, summaries: Collection[Summary], accepts_changes: bool
) -> Owner:
    """Describe a worker that is starting, or refuse it if its settings would lose something."""
    own, started_ms = SharedSettings.of(cluster.settings), int(1000 * time())
    losses: list[str] = []
    owners = (summary.owner for summary in summaries if summary.owner)
    if latest := max(owners, key=lambda owner: owner.started_ms, default=None):
        started_ms = max(started_ms, latest.started_ms + 1)  # whatever the hosts' clocks say
        losses = own.losses(SharedSettings.unpack(latest.settings))
    elif (
        summaries
    ):  # the first release recorded no settings, but its offsets show which topics it read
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


class SettingsWatch:
    """Raises `settings_differ` while this worker's settings are not those of the one that routes.

    If all workers agree with that one, they agree with each other.
    """

    def __init__(self, cluster: Cluster, own: Owner) -> None:
        self._cluster, self._own = cluster, own
        self._alerted: tuple[bytes, float] = b"", 0  # about which settings, and when to repeat it

    def run(self, ended: Event) -> None:
        """Call it in a thread, for an assignment in which another worker routes."""
        pause_s = FIRST_PAUSE_S
        while not ended.wait(pause_s):
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            try:
                if (other := self._routing_worker()) and not self._compare(other):
                    return
            except (IcslError, KafkaException) as error:
                log.info("Cannot compare the workers' settings yet: %s", error)

    def _routing_worker(self) -> Owner | None:
        """None while the first partition's last batch is by a worker that has left."""
        summary = read_summaries(self._cluster, [0]).get(0)
        members = {member.client_id for member in self._cluster.members()}
        owner = summary.owner if summary else None
        return owner if owner and owner.name in members - {self._own.name} else None

    def _compare(self, other: Owner) -> bool:
        """Returns whether they differ."""
        own = SharedSettings.unpack(self._own.settings)
        differences = own.differences(SharedSettings.unpack(other.settings))
        about, repeat_at = self._alerted
        if differences and (about != other.settings or monotonic() > repeat_at):
            self._publish(other, differences)
            self._alerted = other.settings, monotonic() + REPEAT_S
        return bool(differences)

    def _publish(self, other: Owner, differences: list[str]) -> None:
        message = (
            f"The worker {self._own.name} has other settings than {other.name}: "
            f"{_listed(differences)}. Unless a change is being rolled out, give all the same."
        )
        figures = {"workers": [self._own.name, other.name], "differences": differences[:MOST_NAMED]}
        log.warning(message)
        topics = self._cluster.topics
        publisher = Publisher(
            self._cluster.settings, REQUEST_TIMEOUT_S, hooks=output_counters(topics)
        )
        alert = Alert(None, "settings_differ", None, message, figures)
        publisher.send(output_messages(Outputs(alerts=[alert]), topics))


def _listed(texts: list[str]) -> str:
    more = [f"and {len(texts) - MOST_NAMED:,} more"] if len(texts) > MOST_NAMED else []
    return "; ".join(texts[:MOST_NAMED] + more)
