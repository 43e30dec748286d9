"""Commands that manage a stream's memory. They reach the engine in order, like its events."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import DEFAULT_READER, FeatureReader
from icsl_stream.messages.inputs import Source, id_of, is_stream_name, label_of
from icsl_stream.messages.parsing import parse_object

Action = Literal["show", "export", "import", "forget", "forget_key", "reset"]
Answer = dict[str, Any]
LATEST_MS = 10**15


class PastRow(Struct, array_like=True, gc=False):
    """A labelled row that is imported into a memory, or exported from one.

    An import can send a row in two parts: first without its label, and later without its features.
    """

    id: str | int | None
    label: Any
    features: dict[str, Any] | None
    time_ms: int = 0  # its event's, or 0 if that has none
    is_selected: bool = False  # whether a memory kept it for its class, and dropped those near it
    delay: int = 0  # in an export, how many labels were learned between its event and its own


class Command(Struct, omit_defaults=True):
    """A request to show, export, import, forget or reset the memory of one stream."""

    stream: str
    request: str  # an id that the replies carry, so that the sender can find them
    action: Action
    start: int = 0  # the index of the first row to export, or the first page of ids to search
    ids: list[str] = []  # to forget
    rows: list[PastRow] = []  # to import
    time_ms: int = 0
    source: Source | None = None
    where: dict[str, Any] = {}  # one feature, and the value of it to forget


def decode_command(source: Source, reader: FeatureReader = DEFAULT_READER) -> Command:
    try:
        command = msgspec.convert(parse_object(source.value), Command)
    except msgspec.ValidationError as error:
        raise BadRecordError(f"the value is not a command: {error}") from None
    if not is_stream_name(command.stream):
        raise BadRecordError("the command's stream is not a stream's name")
    command.rows = [checked_row(row, reader) for row in command.rows]
    if command.action == "forget_key":
        command.where = reader.read(command.where)
        if len(command.where) != 1:
            raise BadRecordError("the command needs one feature, with a value that is not missing")
    command.time_ms = source.time_ms
    command.source = source
    return command


def checked_row(row: PastRow, reader: FeatureReader = DEFAULT_READER) -> PastRow:
    """Validate a row to import. Its text was read from a file already, and stays as it is."""
    body = {"id": row.id, "label": row.label}
    features = None if row.features is None else reader.read(row.features, verbatim=row.features)
    label = None if row.label is None and features is not None else label_of(body)
    if abs(row.time_ms) > LATEST_MS:
        raise BadRecordError(f"the time of the row {row.id!r} is out of range")
    return PastRow(id_of(body), label, features, row.time_ms, row.is_selected)
