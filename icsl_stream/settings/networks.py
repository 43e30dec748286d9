"""Where and how pretrained networks run."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, SecretStr

from icsl_stream.settings.values import Duration, Port


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,1000}", token.get_secret_value()):
        raise ValueError("expected 16 or more printable ASCII characters, without spaces")
    return token


class NetworkSettings(BaseModel, frozen=True):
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
