"""How a worker shows itself to those who run it."""

from typing import Literal

from pydantic import BaseModel

from icsl_stream.settings.values import Port


class WebSettings(BaseModel, frozen=True):
    web_host: str = "127.0.0.1"
    web_port: Port = 6066
    log_format: Literal["text", "json"] = "text"
