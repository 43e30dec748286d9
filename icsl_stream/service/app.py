"""The Faust app: a member of the workers' group, with an agent for each duty."""

from collections.abc import Mapping
from typing import Any, Protocol

from faust import StreamT

from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.duty import Delivery, Duty, Group
from icsl_stream.service.faust_internals import App
from icsl_stream.service.security import faust_credentials


class Member(Protocol):
    def take_over(self, assigned: list[Partition]) -> None: ...

    async def hand_over(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


def build_app(
    cluster: Cluster, duties: Mapping[tuple[str, ...], Duty], member: Member
) -> tuple[App, dict[Duty, Group]]:
    """`duties` are keyed by the topics that they read."""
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
        stream_buffer_maxsize=4,
        stream_wait_empty=False,
        table_standby_replicas=1,  # with none, Faust ignores our assignor
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    channels: dict[Duty, Any] = {}

    def add_agent(duty: Duty, topics: tuple[str, ...]) -> Group:
        async def agent(stream: StreamT[Delivery]) -> None:
            channels[duty] = stream.channel
            try:
                async for delivery in stream:
                    duty.receive(delivery)
            except Exception as error:  # Faust would skip the event and go on
                member.fail(error)

        app.agent(app.topic(*topics, acks=False), name=type(duty).__name__)(agent)
        return Group(lambda delivery: channels[duty].put(delivery), app.commit_offsets)

    async def on_revoked(*_: Any, **__: Any) -> None:
        await member.hand_over()

    app.on_partitions_revoked.connect(on_revoked)
    return app, {duty: add_agent(duty, topics) for topics, duty in duties.items()}
