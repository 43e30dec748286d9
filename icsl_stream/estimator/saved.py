"""The file that a classifier is saved in."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from icsl_stream.engine.ledger import Entry
from icsl_stream.errors import IcslError
from icsl_stream.messages.binary import pack, unpack_versioned

FORMAT_VERSION = 1
MAGIC = b"icsl-stream classifier\n"


class Saved(Struct, array_like=True):
    version: int
    parameters: dict[str, Any]
    table: dict[bytes, bytes]  # as the worker keeps it
    waiting: list[Entry]


def to_bytes(parameters: dict[str, Any], table: dict[bytes, bytes], waiting: list[Entry]) -> bytes:
    body = pack(Saved(FORMAT_VERSION, parameters, table, waiting))
    return MAGIC + crc32(body).to_bytes(4) + body


def from_bytes(data: bytes, name: str) -> Saved:
    if not data.startswith(MAGIC):
        raise IcslError(f"{name} is not a saved StreamClassifier")
    checksum, body = data[len(MAGIC) : len(MAGIC) + 4], data[len(MAGIC) + 4 :]
    if crc32(body).to_bytes(4) != checksum or not body:
        raise IcslError(f"{name} is damaged or cut short: its checksum does not match")
    return unpack_versioned(body, Saved, FORMAT_VERSION, name)
