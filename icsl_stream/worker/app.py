"""Builds the Faust app, which makes a worker a member of the consumer group.

Faust provides the group and the commits, and runs one agent for each consumer loop. It fetches no
records: the items of an agent's stream are the group's assignments, and the agent runs its loop on
each in turn.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, Protocol

from faust import StreamT
from faust.auth import SASLCredentials, SSLCredentials
from faust.types.auth import CredentialsT

from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.security import reveal, tls_context
from icsl_stream.settings.deployment import SecuritySettings
from icsl_stream.worker.consumer_loop import Assignment, ConsumerLoop
from icsl_stream.worker.faust_internals import App


class RebalanceListener(Protocol):
    """What the app calls when the group gives or takes partitions, and when a loop fails."""

    def start_assignments(self, assigned: list[Partition]) -> None: ...

    async def finish_assignments(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


def build_app(
    cluster: Cluster, loops: Iterable[ConsumerLoop], listener: RebalanceListener
) -> tuple[App, dict[ConsumerLoop, Any]]:
    """Return the app, and for each loop the channel on which its agent takes assignments.

    A loop's channel is added to that dictionary only once its agent has started.
    """
    app = App(
        cluster.topics,
        listener.start_assignments,
        broker=[f"kafka://{broker}" for broker in cluster.settings.brokers.split(",")],
        broker_client_id="icsl",
        broker_credentials=faust_credentials(cluster.settings),
        # A killed worker holds its partitions for this long.
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        broker_max_poll_interval=1e10,  # Faust's consumer never polls
        consumer_metadata_max_age_ms=30_000,
        datadir=cluster.settings.data_dir.absolute(),
        stream_wait_empty=False,
        table_standby_replicas=1,  # with none, Faust would not use our assignor
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    channels: dict[ConsumerLoop, Any] = {}

    def add_agent(loop: ConsumerLoop) -> None:
        async def agent(assignments: StreamT[Assignment]) -> None:
            channels[loop] = assignments.channel
            try:
                async for assignment in assignments:
                    await asyncio.wrap_future(loop.thread.submit(loop.run, assignment))
            except Exception as error:  # Faust would restart the agent, and hide the error
                listener.fail(error)

        app.agent(app.topic(*loop.topics, acks=False), name=type(loop).__name__)(agent)

    async def on_revoked(*_: Any, **__: Any) -> None:
        await listener.finish_assignments()

    app.on_partitions_revoked.connect(on_revoked)
    for loop in loops:
        add_agent(loop)
    return app, channels


def faust_credentials(settings: SecuritySettings) -> CredentialsT | None:
    """The TLS and SASL settings in Faust's form."""
    context = tls_context(settings) if settings.uses_tls else None
    if settings.uses_sasl:
        return SASLCredentials(
            mechanism=settings.sasl_mechanism,
            username=settings.sasl_username,
            password=reveal(settings.sasl_password),
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None
