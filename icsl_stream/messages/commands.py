"""Commands that manage a stream's memory. They reach the engine in order, like its events."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import DEFAULT_READER, FeatureReader
from icsl_stream.messages.inputs import Source, id_of, is_stream_name, label_of
from icsl_stream.messages.parsing import parse_object

Action = Literal["show", "export", "import", "forget", "reset"]
Answer = dict[str, Any]


class PastRow(Struct, array_like=True, gc=False):
    """A labelled row that is imported into a memory, or exported from one."""

    id: str | int | None
    label: Any
    features: dict[str, Any]


class Command(Struct, omit_defaults=True):
    """A request to show, export, import, forget or reset the memory of one stream."""

    stream: str
    request: str  # an id that the replies carry, so that the sender can find them
    action: Action
    start: int = 0  # the index of the first row to export
    ids: list[str] = []  # to forget
    rows: list[PastRow] = []  # to import
    time_ms: int = 0
    source: Source | None = None


def decode_command(source: Source, reader: FeatureReader = DEFAULT_READER) -> Command:
    try:
        command = msgspec.convert(parse_object(source.value), Command)
    except msgspec.ValidationError as error:
        raise BadRecordError(f"the value is not a command: {error}") from None
    if not is_stream_name(command.stream):
        raise BadRecordError("the command's stream is not a stream's name")
    command.rows = [checked_row(row, reader) for row in command.rows]
    command.time_ms = source.time_ms
    command.source = source
    return command


def checked_row(row: PastRow, reader: FeatureReader = DEFAULT_READER) -> PastRow:
    """Validate a row to import. Its text was read from a file already, and stays as it is."""
    body = {"id": row.id, "label": row.label}
    return PastRow(id_of(body), label_of(body), reader.read(row.features, verbatim=row.features))
