"""Kafka record headers: the limit on their size, and those that we read or pass on."""

from collections.abc import Callable, Iterable
from re import IGNORECASE
from typing import Any

from icsl_stream.features.names import name_matcher

Headers = list[tuple[str, bytes | None]]

MAX_HEADER_BYTES = 32 << 10  # for all headers of one record together
OVERHEAD_BYTES = 100  # what a header takes in RAM, however short it is
EXPLAIN = "icsl-explain"  # the header by which an event asks for the reasons behind its prediction
# The headers of common tracing systems, which a prediction takes over from its event.
TRACING = (
    *("traceparent", "tracestate", "baggage"),  # W3C
    *("b3", "x-b3-*", "uber-trace-id", "uberctx-*", "ot-tracer-*", "ot-baggage-*"),
    *("x-datadog-*", "x-amzn-trace-id", "x-cloud-trace-context", "sentry-trace", "newrelic"),
    *("elasticapmtraceparent", "sw8", "x-request-id", "x-correlation-id"),
)


def size_of_headers(headers: Headers) -> int:
    return sum([OVERHEAD_BYTES + len(name) + len(value or b"") for name, value in headers])


def bounded(headers: Headers) -> Headers:
    """The headers, without the largest ones if together they pass `MAX_HEADER_BYTES`."""
    if size_of_headers(headers) <= MAX_HEADER_BYTES:
        return headers
    room = MAX_HEADER_BYTES
    kept = []
    for header in sorted(dict(headers).items(), key=lambda header: size_of_headers([header])):
        if (room := room - size_of_headers([header])) < 0:
            break
        kept.append(header)
    return kept


def headers_of(message: Any) -> Headers | None:
    """The headers of a confluent-kafka message. It can give none if a name is not UTF-8."""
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
    """Makes a function that picks the headers to copy from an event to its prediction.

    They are the tracing headers, and those that match a pattern in `more`.
    """
    passes = name_matcher([*TRACING, *more], IGNORECASE)
    return lambda headers: {name: value for name, value in headers if passes(name)}
