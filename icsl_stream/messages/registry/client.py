"""A Schema Registry client whose errors say whether the record or the registry is at fault."""

from collections.abc import Callable
from functools import partial
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from icsl_stream.errors import BadRecordError, IcslError, RetriableError
from icsl_stream.settings.topics import RegistrySettings

TIMEOUT_S = 4
_NOT_FOUND = range(40400, 40500)  # the registry's own codes: a bare 404 is a wrong URL
_REFUSED_SCHEMA = (409, 422)


class UnknownSchemaError(BadRecordError):
    """The registry does not have the schema or the subject that was asked for."""


class Registry:
    """A proxy for a `SchemaRegistryClient`, which confluent-kafka's serializers can use as one.

    A schema that is not found raises `UnknownSchemaError`, so the record becomes a dead letter.
    Every other failure raises `RetriableError`, so the record is read again later.
    """

    def __init__(self, settings: RegistrySettings, client: Any = None) -> None:
        self.url = ",".join(map(str, settings.url))
        self._client = client or _connect(self.url, settings)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._client, name))

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise UnknownSchemaError("the registry does not have it") from None
            # The text of most answers is left out of the message, since a proxy's may quote the
            # login.
            status = error.http_status_code
            remark = f": {error.error_message!s:.300}" if status in _REFUSED_SCHEMA else ""
            if status in (401, 403):
                remark = ": check registry.username and registry.password, and their rights"
            raise RetriableError(f"the registry {self.url} answers HTTP {status}{remark}") from None
        except Exception as error:
            cause = f"{type(error).__name__}: {error!s:.300}"
            raise RetriableError(f"cannot use the registry {self.url}: {cause}") from None


def _connect(url: str, settings: RegistrySettings) -> SchemaRegistryClient:
    password, key_password = (
        secret.get_secret_value() if secret else ""
        for secret in (settings.password, settings.key_password)
    )
    config = {
        "basic.auth.user.info": settings.username and f"{settings.username}:{password}",
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.cert_file,
        "ssl.key.location": settings.key_file or settings.cert_file,
        # Without one, OpenSSL would prompt on the terminal.
        "ssl.key.password": settings.cert_file and key_password,
    }
    given = {name: str(value) for name, value in config.items() if value is not None}
    try:
        return SchemaRegistryClient({"url": url, "timeout": TIMEOUT_S, "max.retries": 0, **given})
    except OSError as error:
        raise IcslError(
            "bad setting registry: ca_file, cert_file, key_file or key_password "
            f"cannot be used: {error.strerror}"
        ) from None
