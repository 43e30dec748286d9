"""Works out why no Kafka broker could be reached, and says it in the terms of our settings.

librdkafka names the cause only for SASL. It is silent when a broker hangs up, and has one text for
all faults of a certificate, so a TLS handshake of our own finds out the rest.
"""

import re
import socket
import ssl
from collections.abc import Iterable

from confluent_kafka import KafkaError

from icsl_stream.kafka.security import tls_context
from icsl_stream.settings import Settings

PROBE_TIMEOUT_S = 2


def explain_failure(settings: Settings, errors: Iterable[KafkaError]) -> str:
    """One line that names the cause, given the errors that librdkafka reported while it tried."""
    for error in errors:
        if error.code() == KafkaError._AUTHENTICATION:
            return f"Kafka at {settings.brokers} {_sasl_cause(settings, error.str())}"
        if settings.uses_tls and re.search(r"alert [a-z ]*(certificate|unknown ca)", error.str()):
            return f"Kafka at {settings.brokers} {_client_certificate_cause(settings)}"
    for broker in settings.brokers.split(","):
        if cause := _probe(settings, broker):
            return f"Kafka at {broker} {cause}"
    return (
        f"no Kafka broker answers at {settings.brokers}: "
        "start one, or name yours with --brokers or ICSL_BROKERS"
    )


def _sasl_cause(settings: Settings, text: str) -> str:
    mechanism = settings.sasl_mechanism
    if not (offer := re.search(r"supported mechanisms: ([\w,-]*)", text)):
        if "authentication error" in text.lower():
            return f"refused sasl_username or sasl_password for {mechanism}"
        return f"did not complete the SASL exchange: {text}"
    if offer[1]:
        return f"does not offer {mechanism}: set sasl_mechanism to one of {offer[1]}"
    return "does not use SASL on that port: check the port and security_protocol"


def _client_certificate_cause(settings: Settings) -> str:
    if settings.ssl_cert_file:
        return f"refused the client certificate {settings.ssl_cert_file}"
    return "requires a client certificate: set ssl_cert_file and ssl_key_file"


def _probe(settings: Settings, broker: str) -> str | None:
    """Try a TLS handshake with the broker, and say what is wrong. None if that shows nothing."""
    host, _, port = broker.rpartition(":")
    host = host.strip("[]")
    context = tls_context(settings)
    try:
        connection = socket.create_connection((host, int(port)), PROBE_TIMEOUT_S)
    except (OSError, UnicodeError):
        return None
    try:
        with connection, context.wrap_socket(connection, server_hostname=host):
            speaks_tls = True
    except TimeoutError:
        return None
    except ssl.SSLCertVerificationError as error:
        if settings.uses_tls:
            trusted = settings.ssl_ca_file or "the system's authorities (ssl_ca_file is not set)"
            return f"has a certificate that fails against {trusted}: {error.verify_message}"
        speaks_tls = True
    except OSError as error:
        speaks_tls = "ALERT" in str(error)
        if speaks_tls and settings.uses_tls:
            return f"refused the TLS handshake: {error}"
    if speaks_tls and not settings.uses_tls:
        return "expects TLS: set security_protocol to SSL or SASL_SSL"
    if settings.uses_tls and not speaks_tls:
        return "does not use TLS on that port: check the port and security_protocol"
    if not settings.uses_sasl:
        return "gives no answer: it may still be starting, or require SASL (security_protocol)"
    return None
