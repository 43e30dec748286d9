"""How a worker shows itself to those who run it."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_settings import NoDecode

from icsl_stream.settings.values import Duration, Port, listed

HostName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


def _check_patience(value: timedelta) -> timedelta:
    if value < timedelta(minutes=2):
        raise ValueError("expected 2m or more, or a wait for a lost broker would count as stuck")
    return value


class WebSettings(BaseModel, frozen=True):
    web_host: str = "127.0.0.1"
    web_port: Port = 6066
    web_names: Annotated[tuple[HostName, ...], NoDecode, BeforeValidator(listed)] = ()
    log_format: Literal["text", "json"] = "text"
    metrics_streams: int = Field(20, ge=0, le=1000)
    stuck_after: Annotated[Duration, AfterValidator(_check_patience)] = timedelta(minutes=10)
