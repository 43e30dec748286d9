"""The bearer token and the TLS that protect a model worker, for both server and client."""

import socket
import ssl
from hmac import compare_digest
from ipaddress import ip_address

from icsl_stream.errors import IcslError
from icsl_stream.settings import Settings


def require_token_beyond_loopback(settings: Settings) -> None:
    """Refuse to listen without a token on an address that other machines could reach."""
    host = settings.model_host
    try:
        found = socket.getaddrinfo(host or None, None if host else 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise IcslError(f"cannot listen on {host}: {error}") from None
    if not settings.model_token and not all(ip_address(at[4][0]).is_loopback for at in found):
        raise IcslError(
            f"other machines could reach {host!r}, so it needs a token: give the model worker and "
            "the workers the same ICSL_MODEL_TOKEN"
        )


def is_allowed(authorization: str, settings: Settings) -> bool:
    """Whether a request's `Authorization` header has the token, if one is set."""
    if not settings.model_token:
        return True
    expected = f"Bearer {settings.model_token.get_secret_value()}"
    return compare_digest(ascii(authorization), ascii(expected))


def server_tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.model_cert_file:
        if settings.model_key_file:
            raise IcslError("bad setting model_key_file: it needs model_cert_file")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # An empty password, or OpenSSL would prompt for one.
        context.load_cert_chain(settings.model_cert_file, settings.model_key_file, "")
    except OSError as error:
        raise IcslError(
            "bad setting model_cert_file or model_key_file: expected a PEM certificate and its "
            f"unencrypted key ({error.strerror})"
        ) from None
    return context


def client_tls(settings: Settings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.model_ca_file)
    except OSError as error:
        raise IcslError(
            f"bad setting model_ca_file: expected PEM certificates ({error.strerror})"
        ) from None
