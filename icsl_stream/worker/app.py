"""The Faust app: a member of the workers' group, with an agent for each duty."""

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
    def take_over(self, assigned: list[Partition]) -> None: ...

    async def hand_over(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


def build_app(
    cluster: Cluster, duties: Iterable[ConsumerLoop], member: RebalanceListener
) -> tuple[App, dict[ConsumerLoop, Any]]:
    """Also gives the channels on which the agents take their shifts, once they have started."""
    app = App(
        cluster.topics,
        member.take_over,
        broker=[f"kafka://{broker}" for broker in cluster.settings.brokers.split(",")],
        broker_client_id="icsl",
        broker_credentials=faust_credentials(cluster.settings),
        # A killed worker holds its partitions for this long.
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        broker_max_poll_interval=1e10,  # it never polls
        consumer_metadata_max_age_ms=30_000,
        datadir=cluster.settings.data_dir.absolute(),
        stream_wait_empty=False,
        table_standby_replicas=1,  # with none, Faust would not use our assignor
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    channels: dict[ConsumerLoop, Any] = {}

    def add_agent(duty: ConsumerLoop) -> None:
        async def agent(shifts: StreamT[Assignment]) -> None:
            channels[duty] = shifts.channel
            try:
                async for shift in shifts:
                    await asyncio.wrap_future(duty.thread.submit(duty.run, shift))
            except Exception as error:  # Faust would go on
                member.fail(error)

        app.agent(app.topic(*duty.topics, acks=False), name=type(duty).__name__)(agent)

    async def on_revoked(*_: Any, **__: Any) -> None:
        await member.hand_over()

    app.on_partitions_revoked.connect(on_revoked)
    for duty in duties:
        add_agent(duty)
    return app, channels


def faust_credentials(settings: SecuritySettings) -> CredentialsT | None:
    context = tls_context(settings) if settings.uses_tls else None
    if settings.uses_sasl:
        return SASLCredentials(
            mechanism=settings.sasl_mechanism,
            username=settings.sasl_username,
            password=reveal(settings.sasl_password),
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None
