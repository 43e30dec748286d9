"""MessagePack with NumPy arrays: the format of stored state and of our internal messages."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from icsl_stream.errors import StoredFormatError

T = TypeVar("T")


def _from_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)


pack = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


def unpack(data: bytes, kind: type[T]) -> T:
    """Decode the data and validate it against the type `kind`. Arrays come back read-only.

    >>> unpack(pack([np.arange(3)]), list[np.ndarray])
    [array([0, 1, 2])]
    """
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_to_array)


class Versioned(msgspec.Struct, array_like=True):
    """The first field of every stored format, which can be decoded without the others."""

    version: int


def unpack_versioned(data: bytes, kind: type[T], expected: int, what: str) -> T:
    """Like `unpack`, but another version than `expected` raises an error that names `what`.

    The version is read first, since another version's fields may not decode at all.
    """
    if (found := unpack(data, Versioned).version) != expected:
        raise StoredFormatError(what, found, expected)
    return unpack(data, kind)
