"""The headers of a dead letter: where it came from and why, beside the record's own."""

from icsl_stream.messages.headers import Headers
from icsl_stream.messages.inputs import Source

OURS = ("source_topic", "source_partition", "source_offset", "reason")
ORIGIN = "icsl-origin"  # on one that is sent again: the topic that it first came from
_ESCAPE = "source_header."  # before a name of the record's that would pass for one of ours


def letter_headers(source: Source, reason: str) -> dict[str, str | bytes | None]:
    ours = source.topic, source.partition, source.offset, reason
    return dict(zip(OURS, map(str, ours), strict=True)) | {
        _ESCAPE + name if name in OURS or name.startswith(_ESCAPE) else name: value
        for name, value in source.headers or ()
    }


def original_headers(headers: Headers) -> dict[str, bytes | None]:
    """
    >>> letter = letter_headers(Source("t", 0, 7, 1, None, b"", [("reason", b"10.4")]), "not JSON")
    >>> letter["reason"], original_headers(list(letter.items()))
    ('not JSON', {'reason': b'10.4'})
    """
    return {name.removeprefix(_ESCAPE): value for name, value in headers if name not in OURS}
