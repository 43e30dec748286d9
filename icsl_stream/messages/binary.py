"""MessagePack for all that is stored or passed between our own processes."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def _from_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)


pack = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


def unpack(data: bytes, kind: type[T]) -> T:
    """Decode and check against `kind`. Arrays come back read-only.

    >>> unpack(pack([np.arange(3)]), list[np.ndarray])
    [array([0, 1, 2])]
    """
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_to_array)
