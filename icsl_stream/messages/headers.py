"""Kafka headers: how many are kept, and those that mean something here."""

from collections.abc import Callable, Iterable
from re import IGNORECASE
from typing import Any

from icsl_stream.features.names import name_matcher

Headers = list[tuple[str, bytes | None]]

MAX_HEADER_BYTES = 32 << 10  # of all that a record has
OVERHEAD_BYTES = 100  # what one costs in RAM, however short
EXPLAIN = "icsl-explain"
TRACING = (
    *("traceparent", "tracestate", "baggage"),  # W3C
    *("b3", "x-b3-*", "uber-trace-id", "uberctx-*", "ot-tracer-*", "ot-baggage-*"),
    *("x-datadog-*", "x-amzn-trace-id", "x-cloud-trace-context", "sentry-trace", "newrelic"),
    *("elasticapmtraceparent", "sw8", "x-request-id", "x-correlation-id"),
)


def size_of_headers(headers: Headers) -> int:
    return sum([OVERHEAD_BYTES + len(name) + len(value or b"") for name, value in headers])


def bounded(headers: Headers) -> Headers:
    """Without the largest, if not all fit."""
    if size_of_headers(headers) <= MAX_HEADER_BYTES:
        return headers
    room, kept = MAX_HEADER_BYTES, []
    for header in sorted(dict(headers).items(), key=lambda header: size_of_headers([header])):
        if (room := room - size_of_headers([header])) < 0:
            break
        kept.append(header)
    return kept


def headers_of(message: Any) -> Headers | None:
    """Of a message from confluent-kafka, which cannot give any if one's name is not UTF-8."""
    try:
        return message.headers()
    except (UnicodeDecodeError, SystemError):
        return None


def last_header(headers: Headers | None, wanted: str) -> bytes | None:
    for name, value in reversed(headers or ()):
        if name == wanted:
            return value
    return None


def asks_for_reasons(headers: Headers | None) -> bool:
    return bool(headers) and (last_header(headers, EXPLAIN) or b"").lower() in (b"true", b"1")


def header_filter(more: Iterable[str]) -> Callable[[Headers], dict[str, bytes | None]]:
    """Picks those of an event's headers that its prediction carries."""
    passes = name_matcher([*TRACING, *more], IGNORECASE)
    return lambda headers: {name: value for name, value in headers if passes(name)}
