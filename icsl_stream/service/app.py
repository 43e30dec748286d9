"""The Faust app: two agents and a table."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol

from faust import StreamT

from icsl_stream.service.cluster import Cluster
from icsl_stream.service.faust_internals import App, Fetched, Owner
from icsl_stream.service.security import faust_credentials

ROCKSDB_OPTIONS = {"write_buffer_size": 16 << 20, "block_cache_size": 32 << 20}  # per partition


class Handlers(Owner, Protocol):
    async def route(self, fetched: Fetched) -> None: ...

    async def learn(self, fetched: Fetched) -> None: ...

    async def hand_over(self) -> None: ...


def build_app(cluster: Cluster, handlers: Handlers, data_dir: Path) -> App:
    topics = cluster.topics
    app = App(
        handlers,
        broker=[f"kafka://{broker}" for broker in cluster.settings.brokers.split(",")],
        broker_client_id="icsl",
        broker_credentials=faust_credentials(cluster.settings),
        # A killed worker holds its partitions for this long.
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        consumer_metadata_max_age_ms=30_000,
        datadir=data_dir,
        tabledir=data_dir,
        key_serializer="raw",
        value_serializer="raw",
        stream_buffer_maxsize=16,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.Table(
        "state",
        changelog_topic=app.topic(topics.changelog, acks=False),
        partitions=len(cluster.partitions(topics.changelog)),
        recovery_buffer_size=16,
        options=dict(ROCKSDB_OPTIONS),
    )

    def add_agent(handle: Callable[[Fetched], Awaitable[None]], *names: str) -> None:
        async def agent(stream: StreamT[Fetched]) -> None:
            try:
                async for fetched in stream:
                    await handle(fetched)
            except Exception as error:  # Faust would skip the event and go on
                handlers.fail(error)

        app.agent(app.topic(*names, acks=False), name=handle.__name__)(agent)

    add_agent(handlers.route, *topics.inputs)
    add_agent(handlers.learn, topics.ordered)

    async def on_revoked(*_: Any, **__: Any) -> None:
        await handlers.hand_over()

    app.on_partitions_revoked.connect(on_revoked)
    return app
