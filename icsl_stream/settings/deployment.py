"""The settings of a whole deployment: Kafka and its security, the networks and the web server."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from icsl_stream.settings.stream import StreamSettings
from icsl_stream.settings.topics import TopicSettings
from icsl_stream.settings.values import Duration, Port, listed
from icsl_stream.settings.weights import SUFFIX as GATE_SUFFIX
from icsl_stream.settings.weights import kind_of

SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


class SecuritySettings(BaseModel, frozen=True, hide_input_in_errors=True):
    """How to connect to Kafka: TLS and SASL. `kafka/security.py` checks that they fit together."""

    security_protocol: Annotated[SecurityProtocol, BeforeValidator(_upper)] = "PLAINTEXT"
    sasl_mechanism: Annotated[SaslMechanism | None, BeforeValidator(_upper)] = None
    sasl_username: str | None = Field(default=None, min_length=1)
    sasl_password: SecretStr | None = Field(default=None, min_length=1)
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None
    ssl_key_password: SecretStr | None = Field(default=None, min_length=1)
    ssl_check_hostname: bool = True

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def without_security(self) -> Self:
        return self.model_copy(update=dict(SecuritySettings()))


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,1000}", token.get_secret_value()):
        raise ValueError("expected 16 or more printable ASCII characters, without spaces")
    return token


class NetworkSettings(BaseModel, frozen=True):
    """How pretrained neural networks are loaded, and served by a model worker."""

    model_timeout: Duration = timedelta(seconds=120)
    model_host: str = "127.0.0.1"
    model_port: Port = 6070
    model_token: Annotated[SecretStr, AfterValidator(_check_token)] | None = None
    model_ca_file: Path | None = None
    model_cert_file: Path | None = None
    model_key_file: Path | None = None
    model_cache_mb: int | None = Field(None, ge=1)
    model_cache_idle: Duration = Field(timedelta(hours=1), ge=timedelta(seconds=1))
    model_batch_wait: Duration = timedelta(milliseconds=2)
    checkpoint: Path | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "float32"] = "auto"


HostName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


def _check_stuck_after(value: timedelta) -> timedelta:
    if value < timedelta(minutes=2):
        raise ValueError("expected 2m or more, or a wait for a lost broker would count as stuck")
    return value


class WebSettings(BaseModel, frozen=True):
    """How a worker is observed: its web server, logs, metrics and liveness probe."""

    web_host: str = "127.0.0.1"
    web_port: Port = 6066
    web_names: Annotated[tuple[HostName, ...], NoDecode, BeforeValidator(listed)] = ()
    log_format: Literal["text", "json"] = "text"
    metrics_streams: int = Field(20, ge=0, le=1000)
    stuck_after: Annotated[Duration, AfterValidator(_check_stuck_after)] = timedelta(minutes=10)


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
    """All settings of a deployment.

    The fields that it inherits from `StreamSettings` apply to every stream, unless `streams`
    overrides them for one.
    """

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
        """The checkpoint if it is meant for the gate, the small network in the built-in model.

        That includes a broken file that no stream could use otherwise, so that loading it as a gate
        tells the user what is wrong with it.
        """
        file = self.checkpoint
        streams = self.of_all_streams()
        if not file or not any(stream.uses_builtin for stream in streams):
            return None
        kind = kind_of(file)
        may_be_for_a_network = kind != "unreadable" and any(
            stream.uses_network for stream in streams
        )
        is_meant_as_gate = file.suffix == GATE_SUFFIX and not may_be_for_a_network
        return file if kind == "gate" or is_meant_as_gate else None

    def network_file(self, network: str) -> Path | None:
        """The checkpoint to load into this network, or None if it is meant for the gate.

        An unreadable file may be a gate that is missing on a model worker's machine, which does not
        need it. Only the sequence model shares the gate's file suffix.
        """
        gate_kinds = ("gate",) if network == "sequence" else ("gate", "unreadable")
        file = self.gate_file
        return None if file and kind_of(file) in gate_kinds else self.checkpoint
