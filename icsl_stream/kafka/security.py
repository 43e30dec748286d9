"""Checks the TLS and SASL settings for Kafka, and translates them for librdkafka and Faust."""

import ssl
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from icsl_stream.errors import IcslError
from icsl_stream.settings.deployment import SecuritySettings

_SASL = ("sasl_mechanism", "sasl_username", "sasl_password")
_TLS = ("ssl_ca_file", "ssl_cert_file", "ssl_key_file", "ssl_key_password", "ssl_check_hostname")
_NEEDS = {
    "ssl_cert_file": "ssl_key_file",
    "ssl_key_file": "ssl_cert_file",
    "ssl_key_password": "ssl_key_file",
}


def check_security(settings: SecuritySettings) -> None:
    """Refuse settings that are incomplete, would go unused, or name unusable files.

    This waits until a connection is due, so that a model worker or a backtest can share the
    settings file without being given Kafka's secrets.
    """
    protocol = settings.security_protocol
    given = settings.model_dump(include={*_SASL, *_TLS}, exclude_defaults=True)
    for name in given:
        if name in _SASL and not settings.uses_sasl:
            raise _unused(name, protocol, "SASL_SSL or SASL_PLAINTEXT")
        if name in _TLS and not settings.uses_tls:
            raise _unused(name, protocol, "SSL or SASL_SSL")
        if name in _NEEDS and _NEEDS[name] not in given:
            raise IcslError(f"bad setting {name}: it needs {_NEEDS[name]}")
    if settings.uses_sasl and (missing := [name for name in _SASL if name not in given]):
        raise IcslError(f"bad setting security_protocol: {protocol} needs {', '.join(missing)}")
    if settings.uses_tls:
        tls_context(settings)  # librdkafka would report a bad file in OpenSSL's codes


def librdkafka_security(settings: SecuritySettings) -> dict[str, str]:
    config: dict[str, Any] = {
        "security.protocol": settings.security_protocol,
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": reveal(settings.sasl_password),
    }
    if settings.uses_tls:
        # librdkafka has an OpenSSL of its own. Both clients must trust the same authorities.
        system = ssl.get_default_verify_paths()
        host_check = "https" if settings.ssl_check_hostname else "none"
        config |= {
            "ssl.ca.location": settings.ssl_ca_file or system.cafile or system.capath,
            "ssl.certificate.location": settings.ssl_cert_file,
            "ssl.key.location": settings.ssl_key_file,
            "ssl.key.password": reveal(settings.ssl_key_password),
            "ssl.endpoint.identification.algorithm": host_check,
        }
    return {key: str(value) for key, value in config.items() if value is not None}


def tls_context(settings: SecuritySettings) -> ssl.SSLContext:
    """The TLS context for Faust's client. Making it names any file that cannot be used."""
    for name in ("ssl_ca_file", "ssl_cert_file", "ssl_key_file"):
        if path := getattr(settings, name):
            _check_readable(name, path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = settings.ssl_check_hostname
    if settings.ssl_ca_file:
        _load_certificates(context, "ssl_ca_file", settings.ssl_ca_file)
    else:
        context.load_default_certs()
    if settings.ssl_cert_file:
        _load_identity(context, settings.ssl_cert_file, settings)
    return context


def _check_readable(name: str, path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        # A key that was given in place of its path must not be printed.
        shown = "PEM text in place of a path" if "-----" in str(path) else path
        raise IcslError(f"bad setting {name}: cannot read {shown}: {error.strerror}") from None


def _load_certificates(context: ssl.SSLContext, name: str, path: Path) -> None:
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise IcslError(f"bad setting {name}: {path} holds no PEM certificate") from None


def _load_identity(context: ssl.SSLContext, certificate: Path, settings: SecuritySettings) -> None:
    """Load the client's certificate and key. An error names the setting that is at fault."""
    key = settings.ssl_key_file
    is_encrypted = False

    def password() -> str:  # without this, OpenSSL would prompt on the terminal
        nonlocal is_encrypted
        is_encrypted = True
        if not settings.ssl_key_password:
            raise IcslError(f"bad setting ssl_key_file: {key} is encrypted: set ssl_key_password")
        return settings.ssl_key_password.get_secret_value()

    # On its own first: `load_cert_chain` does not say which of its two files is at fault.
    _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_cert_file", certificate)
    try:
        context.load_cert_chain(certificate, key, password)
    except (OSError, ValueError) as error:
        if is_encrypted and getattr(error, "reason", None) != "KEY_VALUES_MISMATCH":
            raise IcslError(f"bad setting ssl_key_password: it does not open {key}") from None
        raise IcslError(
            f"bad setting ssl_key_file: {key} is not the PEM key of {certificate}"
        ) from None
    if settings.ssl_key_password and not is_encrypted:
        raise IcslError(f"bad setting ssl_key_password: {key} is not encrypted")


def _unused(name: str, protocol: str, wanted: str) -> IcslError:
    return IcslError(f"bad setting {name}: it needs security_protocol {wanted}, not {protocol}")


def reveal(secret: SecretStr | None) -> str | None:
    """A secret's text, or None if it is not set."""
    return secret.get_secret_value() if secret else None
