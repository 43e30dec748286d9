"""Settings: flags win over `ICSL_*` variables, which win over the TOML file."""

import os
import re
import tomllib
from datetime import timedelta
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import EnvSettingsSource, NoDecode, SettingsError

from icsl_stream.errors import IcslError

ENTRY_POINTS = "icsl_stream.models"
GATE_SUFFIX = ".safetensors"
_NETWORKS = ("tabpfn", "tabicl")
_UNIT_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhd]|)", str(value).strip()):
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])
    raise ValueError("expected a duration such as 30s, 15m, 12h or 120d")


def _check_brokers(value: str) -> str:
    brokers = [broker.strip() for broker in value.split(",")]
    for broker in brokers:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", broker)
        if not match or int(match[1]) > 65_535:
            raise ValueError("expected HOST:PORT, or several with commas between them")
    return ",".join(brokers)


def _one_of(*ours: str) -> AfterValidator:
    """Or a network that another package has registered."""

    def check(name: str) -> str:
        if name not in ours and name not in (others := entry_points(group=ENTRY_POINTS).names):
            raise ValueError(f"expected one of {', '.join([*ours, *sorted(others)])}")
        return name

    return AfterValidator(check)


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,1000}", token.get_secret_value()):
        raise ValueError("expected 16 or more printable ASCII characters, without spaces")
    return token


def _listed(value: object) -> object:
    return [each.strip() for each in value.split(",")] if isinstance(value, str) else value


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


Duration = Annotated[timedelta, BeforeValidator(_parse_duration), Field(gt=timedelta(0))]
Port = Annotated[int, Field(ge=0, le=65_535)]
Urls = Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(_listed), Field(min_length=1)]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
MemoryName = Literal[
    "dual", "paper", "window", "reservoir", "prototypes", "uncertainty", "retrieval", "shrinking"
]


class StreamSettings(BaseModel, extra="forbid", frozen=True):
    """What a `[streams.NAME]` table can override. None leaves the choice to the model."""

    model: Annotated[str, _one_of("builtin", "blend", *_NETWORKS, "majority")] = "builtin"
    blend_with: Annotated[str, _one_of(*_NETWORKS)] = "tabpfn"
    model_url: Urls = (HttpUrl("http://127.0.0.1:6070"),)
    memory: MemoryName = "reservoir"
    short_term_rows: int | None = Field(None, ge=1, le=100_000)
    long_term_rows: int | None = Field(None, ge=0, le=10_000)
    refresh: int | None = Field(None, ge=1, le=1000)
    label_wait: Duration = timedelta(days=120)
    max_ids: int = Field(50_000_000, ge=1)
    max_classes: int = Field(100, ge=2, le=1000)
    max_features: int = Field(2000, ge=1, le=10_000)

    @property
    def label_wait_ms(self) -> int:
        return self.label_wait // timedelta(milliseconds=1)

    @property
    def refresh_labels(self) -> int | None:
        """Between refreshes of the memory. In a blend, `refresh` is for the network alone."""
        if self.model == "blend":
            return None
        return self.refresh or (1 if self.memory == "paper" else None)

    @property
    def uses_network(self) -> bool:
        return self.model not in ("builtin", "majority")

    @property
    def uses_builtin(self) -> bool:
        return self.model in ("builtin", "blend")

    @property
    def network(self) -> str:
        """The pretrained network that serves this model, or would serve a blend."""
        return self.model if self.uses_network and not self.uses_builtin else self.blend_with

    @model_validator(mode="after")
    def _paper_has_fixed_sizes(self) -> Self:
        sizes = (self.short_term_rows, self.long_term_rows)
        if self.memory == "paper" and sizes != (None, None):
            raise ValueError("memory 'paper' fixes short_term_rows and long_term_rows: use 'dual'")
        return self


class SecuritySettings(BaseModel, frozen=True, hide_input_in_errors=True):
    """How to connect to Kafka. `service/security.py` checks that these fit together."""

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


class Settings(StreamSettings, SecuritySettings, frozen=True):
    brokers: Annotated[str, AfterValidator(_check_brokers)] = "localhost:9092"
    prefix: str = Field("icsl", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    partitions: int = Field(8, ge=1, le=1000)
    replicas: int | None = Field(None, ge=1)
    data_dir: Path = Path("icsl-data")
    web_host: str = "127.0.0.1"
    web_port: Port = 6066
    max_streams: int = Field(100_000, ge=1)
    cache_mb: int = Field(1024, ge=1)
    model_timeout: Duration = timedelta(seconds=120)
    model_host: str = "127.0.0.1"
    model_port: Port = 6070
    model_token: Annotated[SecretStr, AfterValidator(_check_token)] | None = None
    model_ca_file: Path | None = None
    model_cert_file: Path | None = None
    model_key_file: Path | None = None
    model_cache_mb: int | None = Field(None, ge=1)
    model_batch_wait: Duration = timedelta(milliseconds=2)
    checkpoint: Path | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "float32"] = "auto"
    streams: dict[str, StreamSettings] = {}

    def of_stream(self, name: str) -> StreamSettings:
        return self.streams.get(name, self)

    def of_all_streams(self) -> list[StreamSettings]:
        return [self, *self.streams.values()]

    @property
    def gate_file(self) -> Path | None:
        """The checkpoint, if it is the built-in model's and not a network's."""
        is_wanted = any(own.uses_builtin for own in self.of_all_streams())
        file = self.checkpoint
        return file if file and file.suffix == GATE_SUFFIX and is_wanted else None


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Combine the sources. A flag that is None was not given."""
    config = config or (Path(name) if (name := os.environ.get("ICSL_CONFIG")) else None)
    try:
        values = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise IcslError(f"cannot read the settings file {config}: {error}") from None
    try:
        values |= EnvSettingsSource(Settings, env_prefix="ICSL_", env_ignore_empty=True)()  # type: ignore[arg-type]
    except SettingsError as error:
        raise IcslError(f"bad setting: {error}") from None
    return checked_settings(values | {name: v for name, v in flags.items() if v is not None})


def checked_settings(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(_with_inherited_overrides(values))
    except ValidationError as error:
        raise IcslError(_describe(error)) from None


def _with_inherited_overrides(values: dict[str, Any]) -> dict[str, Any]:
    streams = values.get("streams", {})
    if not isinstance(streams, dict) or not all(isinstance(s, dict) for s in streams.values()):
        raise IcslError("bad setting streams: expected one [streams.NAME] table for each stream")
    shared = {name: values[name] for name in StreamSettings.model_fields if name in values}
    return values | {"streams": {name: shared | own for name, own in streams.items()}}


def _describe(error: ValidationError) -> str:
    # The value is left out: it could be a secret under a misspelt name.
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    reason = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    return f"bad setting {name}".strip() + f": {reason.removeprefix('Value error, ')}"
