"""All of a deployment's settings."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from icsl_stream.settings.networks import NetworkSettings
from icsl_stream.settings.security import SecuritySettings
from icsl_stream.settings.stream import StreamSettings
from icsl_stream.settings.topics import TopicSettings
from icsl_stream.settings.web import WebSettings
from icsl_stream.settings.weights import SUFFIX as GATE_SUFFIX
from icsl_stream.settings.weights import kind_of


def _check_brokers(value: str) -> str:
    brokers = [broker.strip() for broker in value.split(",")]
    for broker in brokers:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", broker)
        if not match or int(match[1]) > 65_535:
            raise ValueError("expected HOST:PORT, or several with commas between them")
    return ",".join(brokers)


class Settings(
    StreamSettings, SecuritySettings, NetworkSettings, TopicSettings, WebSettings, frozen=True
):
    brokers: Annotated[str, AfterValidator(_check_brokers)] = "localhost:9092"
    data_dir: Path = Path("icsl-data")
    max_streams: int = Field(100_000, ge=1)
    cache_mb: int = Field(1024, ge=1)
    streams: dict[str, StreamSettings] = Field(default_factory=dict)

    def of_stream(self, name: str) -> StreamSettings:
        return self.streams.get(name, self)

    def of_all_streams(self) -> list[StreamSettings]:
        return [self, *self.streams.values()]

    @property
    def gate_file(self) -> Path | None:
        """The checkpoint, if it is a gate. Also if it could only be meant as one, so that loading
        it says what is wrong."""
        file, streams = self.checkpoint, self.of_all_streams()
        if not file or not any(own.uses_builtin for own in streams):
            return None
        kind = kind_of(file)
        may_be_a_networks = kind != "unreadable" and any(own.uses_network for own in streams)
        is_meant = file.suffix == GATE_SUFFIX and not may_be_a_networks
        return file if kind == "gate" or is_meant else None

    def network_file(self, network: str) -> Path | None:
        """The checkpoint, unless it is the gate. A model worker's machine need not have that."""
        gates = ("gate",) if network == "sequence" else ("gate", "unreadable")
        file = self.gate_file
        return None if file and kind_of(file) in gates else self.checkpoint
