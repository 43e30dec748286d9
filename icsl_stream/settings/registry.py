"""The table `[registry]`: how to reach a Schema Registry."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, HttpUrl, SecretStr, model_validator
from pydantic_settings import NoDecode

from icsl_stream.settings.values import listed

_TLS = ("ca_file", "cert_file", "key_file", "key_password")
_COMPANIONS = {"password": "username", "key_file": "cert_file", "key_password": "key_file"}


class RegistrySettings(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    url: Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(listed)] = ()
    username: str | None = Field(default=None, pattern=r"^[^:]+$")
    password: SecretStr | None = Field(default=None, min_length=1)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if any(url.username or url.password for url in self.url):
            raise ValueError("a URL is logged, so give the login as username and password")
        for name in (name for name, value in self if value):
            if not getattr(self, needed := _COMPANIONS.get(name, "url")):
                raise ValueError(f"{name} needs {needed}")
            if name in _TLS and any(url.scheme != "https" for url in self.url):
                raise ValueError(f"{name} needs a url that starts with https")
        return self
